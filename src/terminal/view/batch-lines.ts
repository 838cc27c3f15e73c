import { toolLabel } from "../../contract/call.ts";
import { kindOf } from "../../contract/footprint.ts";
import { groupBy } from "../../contract/group-by.ts";
import { formatCount, formatDuration, formatNumber } from "../text/format.ts";
import { clip, indent, pack } from "../text/layout.ts";
import { dim, type Line, type Size, spaces, span } from "../text/line.ts";
import type { BatchView, CallRow, CallStatus } from "./batch-view.ts";
import { callLine, type GridOptions, gridFor, recordLines, STATUS_MARKS, spinner, statusCounts } from "./call-lines.ts";
import { fileLines } from "./change-lines.ts";
import { bracketed, detailsUnder, noteOf } from "./outcome-lines.ts";

const BY_URGENCY: readonly CallStatus[] = ["running", "failed", "asking", "denied", "waiting", "skipped", "done"];
const RECORD_HEIGHT = 16;
/** A finished batch that was quicker than this has no bars. */
const MIN_BARS_MS = 1000;
/** Calls count as overlapping if the sum of their times is this many times the batch's time. */
const MIN_OVERLAP = 1.15;
/** How many of a program's calls get a row: while it runs, and afterwards for its failures and for each tool's actions. */
const PROGRAM_ROWS = { live: 3, record: 5 };

/** A batch under way, in at most `height` lines. */
export function liveBatch(batch: BatchView, { width, height }: Size, at: number): Line[] {
  if (batch.rows.size === 0 || height < 1) return [];
  const total = [span(formatCount(batch.size, "call"), "bold")];
  const head = pack([total, ...statusCounts(batch)], width).slice(0, height);
  const room = height - head.length;
  if (room < 1) return head;
  const isFolded = batch.rows.size > room;
  const rows = isFolded ? mostUrgent(batch, room - 1) : [...batch.rows.values()];
  // Each note gets its own line if there is room for all of them. Otherwise it shares the line of its call.
  const notesInline = isFolded || rows.length + rows.filter(noteOf).length > room;
  let spare = notesInline ? 0 : room - rows.length - rows.filter(noteOf).length;
  const grid = gridFor(batch, rows, { width, at, hasBars: true, notesInline });
  const margin = spaces(grid.number + 3);
  const lines = rows.flatMap((row) => {
    const note = !notesInline && noteOf(row);
    const inner = row.inner ? runningCalls(row.inner, width - grid.number - 3, at).slice(0, spare) : [];
    spare -= inner.length;
    const sign = row.inner?.by.asking.size ? STATUS_MARKS.asking.sign : spinner(at);
    const line = callLine(row, grid, row.state.status === "running" ? sign : undefined);
    return [line, ...indent([...bracketed(note ? [[note]] : []), ...inner], margin)];
  });
  return [...head, ...lines.map((line) => clip(line, width)), ...moreLine(batch, rows, "", width)];
}

/** Draws a finished batch: a row for every call that may change something, and under each row what came of it. */
export function batchRecord(batch: BatchView, width: number, at: number): Line[] {
  const kept = batch.rows.size > RECORD_HEIGHT ? foldedRecord(batch) : [...batch.rows.values()];
  const elapsed = batch.elapsed(at);
  const hasBars = elapsed >= MIN_BARS_MS && batch.sumMs >= MIN_OVERLAP * elapsed;
  const rows = recordRows(batch, kept, { width, at, hasBars });
  if (batch.size === 1) return rows;
  const items: Line[] = [
    [span(`${formatCount(batch.size, "call")} in ${formatDuration(elapsed)}`, "bold")],
    ...overlapNote(batch, elapsed),
    ...statusCounts(batch, ["failed", "denied", "skipped"]),
    ...(batch.unfinished > 0 ? [[span(formatCount(batch.unfinished, "unfinished", "unfinished"), "warn")]] : []),
  ];
  return [...pack(items, width), ...rows, ...moreLine(batch, kept, ", read-only", width)];
}

function recordRows(batch: BatchView, rows: readonly CallRow[], options: GridOptions): Line[] {
  const { width, at } = options;
  const grid = gridFor(batch, rows, { ...options, isRecord: true });
  const room = width - grid.number - 3;
  const details = detailsUnder(rows, room);
  return rows.flatMap((row) => {
    const under = [...(row.inner ? programRecord(row.inner, room, at) : []), ...details(row)];
    return [...recordLines(row, grid), ...indent(under, spaces(grid.number + 3))].map((line) => clip(line, width));
  });
}

function runningCalls(program: BatchView, width: number, at: number): Line[] {
  const rows = mostUrgent(program, PROGRAM_ROWS.live).filter(({ state }) => state.status === "running");
  const grid = gridFor(program, rows, { width, at, notesInline: true });
  return rows.map((row) => callLine(row, grid, spinner(at)));
}

/** A program's calls of each tool, then its first failures and actions, then the files of edits that got no row. */
function programRecord(program: BatchView, width: number, at: number): Line[] {
  const counted = Object.values(program.by).flatMap((rows) => [...rows]);
  const byTool = [...groupBy(counted, ({ call }) => toolLabel(call))];
  const tally = byTool.map(([tool, { length }]) => [dim(`${formatNumber(length)} × ${tool}`)]);
  const actions = byTool.map(([, rows]) => rows.filter((row) => row.state.status === "done" && mayChange(row)));
  const groups = [[...program.by.failed], ...actions];
  const shown = groups.flatMap((rows) => rows.slice(0, PROGRAM_ROWS.record)).sort((a, b) => a.number - b.number);
  const hidden = groups.flatMap((rows) => rows.slice(PROGRAM_ROWS.record));
  const files = hidden.flatMap(({ diffs = [] }) => diffs).slice(0, RECORD_HEIGHT);
  const more = hidden.length > 0 ? [[dim(`… ${formatNumber(hidden.length)} more that acted or failed`)]] : [];
  const rows = recordRows(program, shown, { width, at });
  return [...pack(tally, width), ...rows, ...more, ...indent(fileLines(files, width - 2), spaces(2))];
}

const mayChange = ({ call }: CallRow): boolean =>
  call.footprint !== undefined && kindOf(call.footprint) !== "observation";

/** Keeps every call that may change something, however many there are, and the most urgent of the others. */
function foldedRecord(batch: BatchView): CallRow[] {
  const rows = [...batch.rows.values()];
  const kept = new Set(rows.filter(mayChange));
  const changes = kept.size;
  for (const status of BY_URGENCY) {
    // Changes may use up the whole height, and must not crowd out the reads that failed.
    const limit = RECORD_HEIGHT - 1 + (status === "done" ? 0 : changes);
    for (const row of batch.by[status]) if (kept.size < limit) kept.add(row);
  }
  return rows.filter((row) => kept.has(row));
}

/** The ratio is called overlap and not speed-up, because calls that share the machine slow each other down. */
function overlapNote({ sumMs, startedEarly }: BatchView, elapsed: number): Line[] {
  const gain = sumMs / Math.max(elapsed, 1);
  // Below a tenth of a second the ratio is noise.
  if (gain >= MIN_OVERLAP && sumMs >= 100)
    return [[dim(`${formatDuration(sumMs)} summed`)], [span(`${gain.toFixed(1)}× overlap`, "good")]];
  return startedEarly > 1 ? [[span(`${startedEarly} started while the reply streamed`, "good")]] : [];
}

/** Counts the calls that have no row on the screen. */
function moreLine(batch: BatchView, shown: readonly CallRow[], note: string, width: number): Line[] {
  const hidden = batch.size - shown.filter((row) => !row.hasChildren).length;
  return hidden > 0 ? [clip([dim(`… ${formatCount(hidden, "more", "more")}${note}`)], width)] : [];
}

/** Picks the rows to show. It visits only those, so a huge batch costs no more to draw than a small one. */
function mostUrgent({ by }: BatchView, count: number): CallRow[] {
  const chosen = new Set<CallRow>();
  const take = (rows: Iterable<CallRow>, limit: number): void => {
    for (const row of rows) {
      if (chosen.size >= limit) return;
      chosen.add(row);
    }
  };
  // Failed calls get half of the rows first, so that running calls cannot crowd them out.
  take(by.failed, count / 2);
  for (const status of BY_URGENCY) take(by[status], count);
  return [...chosen].sort((a, b) => a.number - b.number);
}
