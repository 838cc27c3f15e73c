import { type CallId, type Denier, toolLabel } from "../../contract/call.ts";
import { groupBy, maxOf } from "../../contract/collections.ts";
import { kindOf } from "../../contract/footprint.ts";
import { formatCount, formatDuration, formatNumber, sandboxMark } from "../text/format.ts";
import { clip, clipMiddle, dotted, fit, indent, pack, wrapWords } from "../text/layout.ts";
import { dim, type Line, lineWidth, type Size, type Span, type Style, spaces, span, widthOf } from "../text/line.ts";
import { textEnds } from "../text/visible.ts";
import type { BatchView, CallRow, CallStatus } from "./batch-view.ts";
import { fileLines } from "./change-lines.ts";
import { bracketed, detailsUnder, noteOf, outcomeOf } from "./outcome-lines.ts";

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
  const lines = rows.flatMap((row) => {
    const note = !notesInline && noteOf(row);
    const inner = row.inner ? runningCalls(row.inner, width - grid.number - 3, at).slice(0, spare) : [];
    spare -= inner.length;
    const sign = row.inner?.by.asking.size ? STATUS_MARKS.asking.sign : spinner(at);
    const line = callLine(row, grid, row.state.status === "running" ? sign : undefined);
    return [line, ...indent([...bracketed(note ? [[note]] : []), ...inner], [spaces(grid.number + 3)])];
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
    ...(batch.unfinished > 0 ? [[span(`${formatNumber(batch.unfinished)} unfinished`, "warn")]] : []),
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
    return [...recordLines(row, grid), ...indent(under, [spaces(grid.number + 3)])].map((line) => clip(line, width));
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
  return [...pack(tally, width), ...rows, ...more, ...indent(fileLines(files, width - 2), [spaces(2)])];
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
  return hidden > 0 ? [clip([dim(`… ${formatNumber(hidden)} more${note}`)], width)] : [];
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

interface GridOptions {
  readonly width: number;
  readonly at: number;
  readonly hasBars?: boolean;
  /** The batch has finished. */
  readonly isRecord?: boolean;
  /** A call's note shares its line. */
  readonly notesInline?: boolean;
}

/** What the rows of a batch share: their time axis, and the widths of their columns. */
interface Grid extends GridOptions {
  readonly batch: BatchView;
  readonly number: number;
  readonly tool: number;
  /** The room for a call's main argument and its outcome. */
  readonly text: number;
  /** Absent if the rows have no bars. */
  readonly bar?: number;
}

/** Each state has its own sign, so that the states can be told apart without colour. */
export const STATUS_MARKS: Record<CallStatus, { readonly sign: string; readonly style: Style }> = {
  waiting: { sign: "○", style: "dim" },
  asking: { sign: "?", style: "warn" },
  running: { sign: "▸", style: "accent" },
  done: { sign: "✓", style: "good" },
  failed: { sign: "✗", style: "bad" },
  skipped: { sign: "-", style: "warn" },
  denied: { sign: "⊘", style: "warn" },
};

const DENIALS: Record<Denier, string> = {
  user: "denied",
  nobody: "denied: nobody to ask",
  rule: "denied by a rule",
  hook: "denied by a hook",
  "read-only": "denied: read-only",
};

const STATES: readonly CallStatus[] = ["running", "asking", "waiting", "done", "failed", "denied", "skipped"];
const TIME_WIDTH = 7;
/** A bar gives way to the call's text until it is this short. */
const BAR_WIDTH = { least: 8, most: 40 };
/** A bar grows only until its row is this wide. In a wider row it is hard to see which bar belongs to which call. */
export const MAX_ROW_WIDTH = 99;
/** Without bars, a shorter time is not worth reading. */
const MIN_SHOWN_MS = 100;
/** A finished command is cut to the length of this many lines. */
const MAX_COMMAND_LINES = 3;

/** Shares out the width: first to the calls' text, then to their outcomes, and what is left to the bars. */
function gridFor(batch: BatchView, rows: readonly CallRow[], options: GridOptions): Grid {
  const { width, hasBars, isRecord, notesInline } = options;
  const number = maxOf(rows, (row) => `#${row.number}`.length);
  const tool = maxOf(rows, (row) => Math.min(widthOf(labelOf(row).text), Math.floor(width / 3)));
  const lead = number + tool + 4;
  const grid = { ...options, batch, number, tool };
  if (!hasBars) return { ...grid, text: Math.max(0, width - lead) };
  const room = Math.max(0, width - lead - 1 - TIME_WIDTH);
  const most = room - Math.min(BAR_WIDTH.least, Math.floor(room / 3));
  // In a finished batch, a row that is too long has no bar, and so need not shorten the others'.
  const counted = (width: number): number => (isRecord && width > most ? 0 : width);
  const text = Math.min(most, 1 + maxOf(rows, (row) => counted(textWidth(row, notesInline))));
  const roomy = Math.max(BAR_WIDTH.least, MAX_ROW_WIDTH - lead - 1 - TIME_WIDTH - text);
  return { ...grid, text, bar: Math.min(BAR_WIDTH.most, room - text, roomy) };
}

/** Draws one call. `sign` replaces the sign of its state, as the spinner does for a running call. */
function callLine(row: CallRow, grid: Grid, sign?: string): Line {
  const name = nameOf(row, grid, sign);
  const after = afterSummary(row, grid.notesInline);
  if (grid.bar === undefined) return [...name, ...subject(row, dotted(after, verdict(row, grid)), grid.text)];
  const text = subject(row, after, grid.text);
  // The reason for a wait may also use the room that a short text leaves.
  const end = timeline(row, grid, grid.bar, grid.text - lineWidth(text));
  const overhang = Math.max(0, lineWidth(end) - grid.bar - TIME_WIDTH);
  return [...name, ...fit(text, grid.text - overhang), spaces(1), ...end];
}

/** Draws a call of a finished batch. A text that is too long takes the room of its bar, and a command goes on below. */
function recordLines(row: CallRow, grid: Grid): Line[] {
  if (textWidth(row) <= grid.text && grid.bar !== undefined) return [callLine(row, grid)];
  const text = grid.text + (grid.bar === undefined ? 0 : 1 + grid.bar + TIME_WIDTH);
  if (row.call.name !== "shell" || text < 20) return [callLine(row, { ...grid, text, bar: undefined })];
  const end = verdict(row, grid);
  const whole = subject(row, end, MAX_COMMAND_LINES * text);
  const lines = wrapWords(whole, text);
  // A time that stood alone on a line would look like output, so it takes the command's last word along.
  const isAlone = lines.length > 1 && "ms" in row.state && lineWidth(lines.at(-1) ?? []) <= lineWidth(end);
  return indent(isAlone ? wrapWords(whole, text - gapped(end)) : lines, nameOf(row, grid));
}

export const spinner = (at: number): string => "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏".charAt(Math.floor(at / 100) % 10);

/** How many of a batch's calls are in each of these states. */
function statusCounts({ by }: BatchView, states = STATES): Line[] {
  return states
    .filter((status) => by[status].size > 0)
    .map((status) => [span(`${formatNumber(by[status].size)} ${status}`, STATUS_MARKS[status].style)]);
}

function nameOf(row: CallRow, grid: Grid, sign = STATUS_MARKS[row.state.status].sign): Line {
  return [
    span(`${sign} `, STATUS_MARKS[row.state.status].style),
    ...fit([dim(`#${row.number}`)], grid.number + 1),
    ...fit([labelOf(row)], grid.tool),
    spaces(1),
  ];
}

const textWidth = (row: CallRow, notesInline = false): number =>
  widthOf(summaryOf(row).text) + gapped(afterSummary(row, notesInline));
const labelOf = ({ call }: CallRow): Span =>
  span(`${call.parent === undefined ? "" : "└ "}${toolLabel(call)}${sandboxMark(call)}`, "bold");
/** What a program has done says more than the start of its code. */
const summaryOf = ({ call, inner }: CallRow): Span => span(inner?.size ? "" : textEnds(call.summary));
const gapped = (line: Line): number => (lineWidth(line) > 0 ? lineWidth(line) + 2 : 0);

function afterSummary(row: CallRow, notesInline = false): Line {
  if (row.inner?.size) return dotted(...statusCounts(row.inner));
  const note = notesInline ? noteOf(row) : undefined;
  return note ? [note] : outcomeOf(row);
}

/** The call's main argument and what follows it. If both do not fit, the argument keeps at least half of the width. */
function subject(row: CallRow, after: Line, width: number): Line {
  const summary = summaryOf(row);
  if (!summary.text) return clip(after, width);
  const isCramped = width < 20 && widthOf(summary.text) + gapped(after) > width;
  if (isCramped || gapped(after) === 0) return [clipMiddle(summary, width)];
  const room = Math.max(Math.floor(width / 2), width - gapped(after));
  return clip([clipMiddle(summary, room), spaces(2), ...after], width);
}

/** For a row without a bar: the call's time, or why it did not run. */
function verdict(row: CallRow, { batch }: Grid): Line {
  const { state } = row;
  if ("ms" in state) return state.ms < MIN_SHOWN_MS ? [] : [dim(formatDuration(state.ms))];
  return row.hasChildren ? [] : [span(reasons(row, batch)[0] ?? "", STATUS_MARKS[state.status].style)];
}

/** The bar and the time of a call that has started, or why it has not. */
function timeline(row: CallRow, { batch, at }: Grid, barWidth: number, spare: number): Line {
  const { state } = row;
  const elapsed = batch.elapsed(at);
  const { style } = STATUS_MARKS[state.status];
  const room = barWidth + TIME_WIDTH + spare;
  if (state.status === "running" || "ms" in state) {
    const ms = "ms" in state ? state.ms : elapsed - (row.started ?? 0);
    return [...bar(row, barWidth, elapsed), ...fit([dim(formatDuration(ms))], TIME_WIDTH, "right")];
  }
  if (row.hasChildren && state.status === "waiting") return bar(row, barWidth, elapsed);
  const choices = reasons(row, batch);
  return clip([span(choices.find((text) => widthOf(text) <= room) ?? choices.at(-1) ?? "", style)], room);
}

/** Says why a call has not run, in several wordings from the longest to the shortest. */
function reasons({ state }: CallRow, batch: BatchView): string[] {
  const named = (lead: string, id: CallId | undefined, more = 0): string[] => {
    const other = id === undefined ? undefined : batch.rows.get(id);
    if (!other) return [];
    const [short, rest] = [`${lead} #${other.number}`, more > 0 ? ` +${more}` : ""];
    return [`${short} ${toolLabel(other.call)}${rest}`, short + rest, short];
  };
  if (state.status === "asking") return ["needs approval", "asks"];
  if (state.status === "skipped") return [...named("skipped after", state.cause), "skipped"];
  if (state.status === "denied") return [DENIALS[state.by], "denied"];
  if (state.status !== "waiting") return [];
  const open = state.on.filter((id) => batch.rows.get(id)?.ended === undefined);
  const [id, more] = [open.at(-1), open.length - 1];
  return id === undefined ? ["queued"] : [...named("waits for", id, more), ...named("after", id)];
}

/** Dots while the call waited, then a stroke while it ran. */
function bar(row: CallRow, width: number, elapsed: number): Line {
  if (width < 1) return [];
  const cell = (time: number): number => Math.round((time / Math.max(elapsed, 1)) * width);
  const ended = row.ended ?? elapsed;
  const from = Math.min(width - 1, cell(row.started ?? (row.hasChildren ? row.known : ended)));
  const to = Math.min(width, Math.max(from + 1, cell(ended)));
  const known = Math.min(from, cell(row.known));
  const stroke = span("━".repeat(to - from), STATUS_MARKS[row.state.status].style);
  return [spaces(known), dim("·".repeat(from - known)), stroke, spaces(width - to)];
}
