import { kindOf } from "../../contract/footprint.ts";
import { formatCount, formatDuration } from "../text/format.ts";
import { clip, type Line, pack, type Size, spaces, span } from "../text/line.ts";
import type { Batch, Row, Status } from "./batch.ts";
import { callLine, gridFor, MARKS, noteOf, spinner } from "./call-lines.ts";

const STATES: readonly Status[] = ["running", "asking", "waiting", "done", "failed", "denied", "skipped"];
const BY_URGENCY: readonly Status[] = ["running", "failed", "asking", "denied", "waiting", "skipped", "done"];
const RECORD_HEIGHT = 16;
/** Beyond this the eye loses the way from a call to its bar. */
const WIDEST = 99;
const DOT = span(" · ", "dim");

/** A batch under way, in at most `height` lines. */
export function liveBatch(batch: Batch, { width, height }: Size, at: number): Line[] {
  if (batch.rows.size === 0 || height < 1) return [];
  const total = [span(formatCount(batch.size, "call"), "bold")];
  const head = pack([total, ...counts(batch, STATES)], width, DOT).slice(0, height);
  const room = height - head.length;
  if (room < 1) return head;
  const rows = batch.rows.size > room ? mostUrgent(batch, room - 1) : [...batch.rows.values()];
  const lines = rowLines(batch, rows, { width, height: room, at, running: spinner(at) });
  return [...head, ...lines, ...moreLine(batch, rows, "", width)];
}

/** What a finished batch leaves behind: its time beside the sum of its calls' times, and a row for every change. */
export function batchRecord(batch: Batch, width: number, at: number): Line[] {
  const kept = batch.rows.size > RECORD_HEIGHT ? foldedRecord(batch) : [...batch.rows.values()];
  const rows = rowLines(batch, kept, { width, height: RECORD_HEIGHT, at });
  if (batch.size === 1) return rows;
  const elapsed = batch.elapsed(at);
  const items: Line[] = [
    [span(`${formatCount(batch.size, "call")} in ${formatDuration(elapsed)}`, "bold")],
    [span(`${formatDuration(batch.sumMs)} summed`, "dim")],
    ...saving(batch, elapsed),
    ...counts(batch, ["failed", "denied", "skipped"]),
    ...(batch.unfinished > 0 ? [[span(formatCount(batch.unfinished, "unfinished", "unfinished"), "warn")]] : []),
  ];
  return [...pack(items, width, DOT), ...rows, ...moreLine(batch, kept, ", read-only", width)];
}

/** Keeps every call that may change something, however many there are, and the most urgent of the others. */
function foldedRecord(batch: Batch): Row[] {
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

/** Not called a speed-up, since calls that compete for the machine each take longer than they would alone. */
function saving({ sumMs, startedEarly }: Batch, elapsed: number): Line[] {
  const gain = sumMs / Math.max(elapsed, 1);
  // Below a tenth of a second the ratio is noise.
  if (gain >= 1.15 && sumMs >= 100) return [[span(`${gain.toFixed(1)}× overlap`, "good")]];
  return startedEarly > 1 ? [[span(`${startedEarly} started while the reply streamed`, "good")]] : [];
}

function counts({ by }: Batch, states: readonly Status[]): Line[] {
  return states
    .filter((status) => by[status].size > 0)
    .map((status) => [span(formatCount(by[status].size, status, status), MARKS[status].style)]);
}

function rowLines(
  batch: Batch,
  rows: readonly Row[],
  { width, height, at, running }: Size & { at: number; running?: string },
): Line[] {
  const folded = rows.length < batch.rows.size;
  // Notes have lines of their own if all of them can. Otherwise each shares its call's.
  const roomy = !folded && rows.length + rows.filter(noteOf).length <= height;
  const grid = gridFor(batch, rows, { width: Math.min(width, WIDEST), at, notesInline: !roomy });
  return rows.flatMap((row) => {
    const line = clip(callLine(row, grid, row.state.status === "running" ? running : undefined), width);
    const note = roomy && noteOf(row);
    return note ? [line, clip([spaces(grid.number + 3), span("└ ", "dim"), note], width)] : [line];
  });
}

/** Counts the calls that have no row on the screen. */
function moreLine(batch: Batch, shown: readonly Row[], note: string, width: number): Line[] {
  const hidden = batch.size - shown.filter((row) => !row.hasChildren).length;
  return hidden > 0 ? [clip([span(`… ${formatCount(hidden, "more", "more")}${note}`, "dim")], width)] : [];
}

/** It looks at no other rows, so a huge batch costs no more than a small one. */
function mostUrgent({ by }: Batch, count: number): Row[] {
  const chosen = new Set<Row>();
  const take = (rows: Iterable<Row>, limit: number): void => {
    for (const row of rows) {
      if (chosen.size >= limit) return;
      chosen.add(row);
    }
  };
  // Neither the running nor the failed may crowd the other out.
  take(by.failed, count / 2);
  for (const status of BY_URGENCY) take(by[status], count);
  return [...chosen].sort((a, b) => a.number - b.number);
}
