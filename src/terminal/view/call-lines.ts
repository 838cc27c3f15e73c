import { type CallId, textOf, toolLabel } from "../../contract/call.ts";
import { widthOf } from "../text/cells.ts";
import { textEnd, textEnds, textStart } from "../text/cut.ts";
import { formatDuration, sandboxMark } from "../text/format.ts";
import { clip, clipMiddle, fit, type Line, type Span, type Style, spaces, span } from "../text/line.ts";
import type { BatchView, CallRow, CallStatus } from "./batch-view.ts";

/** What the rows of a batch share: their columns and their time axis. */
export interface Grid {
  readonly batch: BatchView;
  readonly elapsed: number;
  readonly number: number;
  readonly tool: number;
  readonly summary: number;
  readonly bar: number;
  readonly notesInline: boolean;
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

const TIME_WIDTH = 7;
/** Text is cut to this length before it is measured. No row can show more. */
export const MAX_TEXT_LENGTH = 400;
/** In a wider row it is hard to see which bar belongs to which call. */
export const MAX_ROW_WIDTH = 99;

export function gridFor(
  batch: BatchView,
  rows: readonly CallRow[],
  { width, at, notesInline }: { width: number; at: number; notesInline: boolean },
): Grid {
  const widest = (text: (row: CallRow) => string): number =>
    rows.reduce((most, row) => Math.max(most, widthOf(text(row))), 0);
  const number = widest((row) => `#${row.number}`);
  const tool = Math.min(widest(labelOf), Math.floor(width / 4));
  const room = Math.max(0, width - (number + tool + TIME_WIDTH + 5));
  const fairBar = Math.max(Math.min(5, room), Math.min(40, Math.round(room * (notesInline ? 0.25 : 0.38))));
  const summary = Math.min(room - fairBar, notesInline ? room : 1 + widest((row) => summaryOf(row).text));
  return { batch, elapsed: batch.elapsed(at), number, tool, summary, bar: Math.min(40, room - summary), notesInline };
}

/** Draws one call. `sign` replaces the sign of its state, as the spinner does for a running call. */
export function callLine(row: CallRow, grid: Grid, sign = STATUS_MARKS[row.state.status].sign): Line {
  return [
    span(`${sign} `, STATUS_MARKS[row.state.status].style),
    ...fit([span(`#${row.number}`, "dim")], grid.number + 1),
    ...fit([span(labelOf(row), "bold")], grid.tool),
    spaces(1),
    ...fit(subject(row, grid), grid.summary),
    spaces(1),
    ...timeline(row, grid),
  ];
}

/** A running call's latest line, or what a failed one said. */
export function noteOf({ state, progress, hasChildren, tasks }: CallRow): Span | undefined {
  if (state.status === "running" && progress?.trim()) return span(textStart(progress.trim(), MAX_TEXT_LENGTH), "dim");
  // Children and tasks have rows of their own, which say what went wrong.
  if (state.status !== "failed" || hasChildren || tasks.length > 0) return undefined;
  const text = textOf(state.result).trim();
  // A program says what went wrong at the end of its output, and a tool at the start of its message.
  const said = progress ? endOfOutput(text) : textStart(text, MAX_TEXT_LENGTH);
  return said ? span(said.replace(/\s*\n\s*/g, " · "), "bad") : undefined;
}

/** The program's last line and how it ended. Remarks for the model may stand between the two, in square brackets. */
function endOfOutput(text: string): string {
  // This runs for every frame, so it reads backwards and does not split the whole output.
  const lines: string[] = [];
  for (let end = text.length; end > 0 && lines.length < 2; ) {
    const start = text.lastIndexOf("\n", end - 1);
    const line = text.slice(start + 1, end);
    const isRemark = lines.length > 0 && line.startsWith("[") && line.endsWith("]");
    if (line.trim() && !isRemark) lines.unshift(line);
    end = start;
  }
  return textEnd(lines.join("\n"), MAX_TEXT_LENGTH);
}

export function spinner(at: number): string {
  return "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏".charAt(Math.floor(at / 100) % 10);
}

const labelOf = ({ call }: CallRow): string =>
  span(`${call.parent === undefined ? "" : "└ "}${toolLabel(call)}${sandboxMark(call)}`).text;
const summaryOf = ({ call }: CallRow): Span => span(textEnds(call.summary, MAX_TEXT_LENGTH));

function subject(row: CallRow, { summary: width, notesInline }: Grid): Line {
  const note = notesInline && width >= 20 ? noteOf(row) : undefined;
  if (!note) return [clipMiddle(summaryOf(row), width)];
  return [clipMiddle(summaryOf(row), Math.max(Math.floor(width / 2), width - widthOf(note.text) - 2)), spaces(2), note];
}

/** The bar and the time of a call that has started, or why it has not. */
function timeline(row: CallRow, grid: Grid): Line {
  const { state } = row;
  const { style } = STATUS_MARKS[state.status];
  const room = grid.bar + TIME_WIDTH;
  if (state.status === "running" || "ms" in state) {
    const ms = "ms" in state ? state.ms : grid.elapsed - (row.started ?? 0);
    return [...bar(row, grid), ...fit([span(formatDuration(ms), "dim")], TIME_WIDTH, "right")];
  }
  if (row.hasChildren && state.status === "waiting") return bar(row, grid);
  const choices = reasons(row, grid.batch);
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
  switch (state.status) {
    case "waiting": {
      const open = state.on.filter((id) => batch.rows.get(id)?.ended === undefined);
      const [id, more] = [open.at(-1), open.length - 1];
      return id === undefined ? ["queued"] : [...named("waits for", id, more), ...named("after", id)];
    }
    case "asking":
      return ["needs approval", "asks"];
    case "skipped":
      return [...named("skipped after", state.cause), "skipped"];
    case "denied":
      return [
        { user: "denied", nobody: "denied: nobody to ask", rule: "denied by a rule", "read-only": "denied: read-only" }[
          state.by
        ],
        "denied",
      ];
    default:
      return [];
  }
}

/** Dots while the call waited, then a stroke while it ran. */
function bar(row: CallRow, { bar: width, elapsed }: Grid): Line {
  if (width < 1) return [];
  const cell = (time: number): number => Math.round((time / Math.max(elapsed, 1)) * width);
  const ended = row.ended ?? elapsed;
  const from = Math.min(width - 1, cell(row.started ?? (row.hasChildren ? row.known : ended)));
  const to = Math.min(width, Math.max(from + 1, cell(ended)));
  const known = Math.min(from, cell(row.known));
  const stroke = span("━".repeat(to - from), STATUS_MARKS[row.state.status].style);
  return [spaces(known), span("·".repeat(from - known), "dim"), stroke, spaces(width - to)];
}
