import { type CallId, type Denier, toolLabel } from "../../contract/call.ts";
import { maxOf } from "../../contract/group-by.ts";
import { formatCount, formatDuration, sandboxMark } from "../text/format.ts";
import { clip, clipMiddle, fit, indent, labelled, wrapWords } from "../text/layout.ts";
import { DOT, dim, type Line, lineWidth, type Span, type Style, spaces, span, widthOf } from "../text/line.ts";
import { textEnds } from "../text/visible.ts";
import type { BatchView, CallRow, CallStatus } from "./batch-view.ts";
import { noteOf, outcomeOf } from "./outcome-lines.ts";

export interface GridOptions {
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
export function gridFor(batch: BatchView, rows: readonly CallRow[], options: GridOptions): Grid {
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
export function callLine(row: CallRow, grid: Grid, sign?: string): Line {
  const name = nameOf(row, grid, sign);
  const after = afterSummary(row, grid.notesInline);
  if (grid.bar === undefined) return [...name, ...subject(row, joined(after, verdict(row, grid)), grid.text)];
  const text = subject(row, after, grid.text);
  // The reason for a wait may also use the room that a short text leaves.
  const end = timeline(row, grid, grid.bar, grid.text - lineWidth(text));
  const overhang = Math.max(0, lineWidth(end) - grid.bar - TIME_WIDTH);
  return [...name, ...fit(text, grid.text - overhang), spaces(1), ...end];
}

/** Draws a call of a finished batch. A text that is too long takes the room of its bar, and a command goes on below. */
export function recordLines(row: CallRow, grid: Grid): Line[] {
  if (textWidth(row) <= grid.text && grid.bar !== undefined) return [callLine(row, grid)];
  const text = grid.text + (grid.bar === undefined ? 0 : 1 + grid.bar + TIME_WIDTH);
  if (row.call.name !== "shell" || text < 20) return [callLine(row, { ...grid, text, bar: undefined })];
  const end = verdict(row, grid);
  const whole = subject(row, end, MAX_COMMAND_LINES * text);
  const lines = wrapWords(whole, text);
  // A time that stood alone on a line would look like output, so it takes the command's last word along.
  const isAlone = lines.length > 1 && "ms" in row.state && lineWidth(lines.at(-1) ?? []) <= lineWidth(end);
  const name = nameOf(row, grid);
  const wrapped = isAlone ? wrapWords(whole, text - gapped(end)) : lines;
  return labelled(name, indent(wrapped, spaces(0), spaces(lineWidth(name))));
}

export const spinner = (at: number): string => "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏".charAt(Math.floor(at / 100) % 10);

/** How many of a batch's calls are in each of these states. */
export function statusCounts({ by }: BatchView, states = STATES): Line[] {
  return states
    .filter((status) => by[status].size > 0)
    .map((status) => [span(formatCount(by[status].size, status, status), STATUS_MARKS[status].style)]);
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
const joined = (...parts: Line[]): Line =>
  parts.filter((part) => lineWidth(part) > 0).flatMap((part, index) => (index > 0 ? [DOT, ...part] : part));

function afterSummary(row: CallRow, notesInline = false): Line {
  if (row.inner?.size) return joined(...statusCounts(row.inner));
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
