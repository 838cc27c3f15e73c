import { kindOf } from "../../contract/footprint.ts";
import { formatCount, formatDuration } from "../text/format.ts";
import { clip, DOT, type Line, pack, type Size, spaces, span } from "../text/line.ts";
import type { BatchView, CallRow, CallStatus } from "./batch-view.ts";
import { callLine, gridFor, MAX_ROW_WIDTH, noteOf, STATUS_MARKS, spinner } from "./call-lines.ts";

const STATES: readonly CallStatus[] = ["running", "asking", "waiting", "done", "failed", "denied", "skipped"];
const BY_URGENCY: readonly CallStatus[] = ["running", "failed", "asking", "denied", "waiting", "skipped", "done"];
const RECORD_HEIGHT = 16;

/** A batch under way, in at most `height` lines. */
export function liveBatch(batch: BatchView, { width, height }: Size, at: number): Line[] {
  if (batch.rows.size === 0 || height < 1) return [];
  const total = [span(formatCount(batch.size, "call"), "bold")];
  const head = pack([total, ...counts(batch, STATES)], width, DOT).slice(0, height);
  const room = height - head.length;
  if (room < 1) return head;
  const rows = batch.rows.size > room ? mostUrgent(batch, room - 1) : [...batch.rows.values()];
  const lines = rowLines(batch, rows, { width, height: room, at, running: spinner(at) });
  return [...head, ...lines, ...moreLine(batch, rows, "", width)];
}

/**
 * Draws a finished batch: its time, the sum of its calls' times, and a row for every call that may change something.
 */
export function batchRecord(batch: BatchView, width: number, at: number): Line[] {
  const kept = batch.rows.size > RECORD_HEIGHT ? foldedRecord(batch) : [...batch.rows.values()];
  const rows = rowLines(batch, kept, { width, height: RECORD_HEIGHT, at });
  if (batch.size === 1) return rows;
  const elapsed = batch.elapsed(at);
  const items: Line[] = [
    [span(`${formatCount(batch.size, "call")} in ${formatDuration(elapsed)}`, "bold")],
    [span(`${formatDuration(batch.sumMs)} summed`, "dim")],
    ...overlapNote(batch, elapsed),
    ...counts(batch, ["failed", "denied", "skipped"]),
    ...(batch.unfinished > 0 ? [[span(formatCount(batch.unfinished, "unfinished", "unfinished"), "warn")]] : []),
  ];
  return [...pack(items, width, DOT), ...rows, ...moreLine(batch, kept, ", read-only", width)];
}

/** Keeps every call that may change something, however many there are, and the most urgent of the others. */
function foldedRecord(batch: BatchView): CallRow[] {
  const rows = [...batch.rows.values()];
  const kept = new Set(rows.filter(({ call }) => call.footprint && kindOf(call.footprint) !== "observation"));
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
  if (gain >= 1.15 && sumMs >= 100) return [[span(`${gain.toFixed(1)}× overlap`, "good")]];
  return startedEarly > 1 ? [[span(`${startedEarly} started while the reply streamed`, "good")]] : [];
}

function counts({ by }: BatchView, states: readonly CallStatus[]): Line[] {
  return states
    .filter((status) => by[status].size > 0)
    .map((status) => [span(formatCount(by[status].size, status, status), STATUS_MARKS[status].style)]);
}

function rowLines(
  batch: BatchView,
  rows: readonly CallRow[],
  { width, height, at, running }: Size & { at: number; running?: string },
): Line[] {
  const folded = rows.length < batch.rows.size;
  // Each note gets its own line if there is room for all of them. Otherwise it shares the line of its call.
  const roomy = !folded && rows.length + rows.filter(noteOf).length <= height;
  const grid = gridFor(batch, rows, { width: Math.min(width, MAX_ROW_WIDTH), at, notesInline: !roomy });
  return rows.flatMap((row) => {
    const line = clip(callLine(row, grid, row.state.status === "running" ? running : undefined), width);
    const note = roomy && noteOf(row);
    return note ? [line, clip([spaces(grid.number + 3), span("└ ", "dim"), note], width)] : [line];
  });
}

/** Counts the calls that have no row on the screen. */
function moreLine(batch: BatchView, shown: readonly CallRow[], note: string, width: number): Line[] {
  const hidden = batch.size - shown.filter((row) => !row.hasChildren).length;
  return hidden > 0 ? [clip([span(`… ${formatCount(hidden, "more", "more")}${note}`, "dim")], width)] : [];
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
