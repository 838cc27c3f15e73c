import { toolLabel } from "../../contract/call.ts";
import { oneLine } from "../../contract/text.ts";
import { formatCount, formatDuration, formatTokens } from "../text/format.ts";
import {
  clip,
  clipMiddle,
  DOT,
  fit,
  type Line,
  lineWidth,
  type Size,
  type Span,
  spaces,
  span,
  widthOf,
} from "../text/line.ts";
import { textEnds, textStart } from "../text/visible.ts";
import { MAX_ROW_WIDTH, STATUS_MARKS, spinner } from "./call-lines.ts";
import { MAX_TEXT_LENGTH } from "./outcome-lines.ts";
import type { TaskStatus, TaskView } from "./task-view.ts";

/** The states of a task, in the order in which they get a row when there is no room for all. */
export const TASK_MARKS = {
  asking: STATUS_MARKS.asking,
  running: STATUS_MARKS.running,
  failed: STATUS_MARKS.failed,
  unfinished: STATUS_MARKS.skipped,
  interrupted: STATUS_MARKS.skipped,
  queued: STATUS_MARKS.waiting,
  finished: STATUS_MARKS.done,
} satisfies Record<TaskStatus, unknown>;

/** The counts and a row for each of six tasks, which is how many run at once by default. */
export const TASK_LIST_HEIGHT = 7;
/** The columns of figures give way, tokens first, until the title and the current call have this much room. */
const MIN_TEXT_WIDTH = 24;

/** Draws the counts and a row for each task in at most `height` lines. Tasks at work are the last to be left out. */
export function taskLines(tasks: readonly TaskView[], { width, height }: Size, at: number): Line[] {
  if (tasks.length === 0 || height < 1) return [];
  const groups = Object.entries(TASK_MARKS)
    .map(([name, { style }]) => ({ name, style, members: tasks.filter(({ status }) => status === name) }))
    .filter(({ members }) => members.length > 0);
  const counts = groups.flatMap(({ name, style, members }) => [DOT, span(`${members.length} ${name}`, style)]);
  const head = [span(formatCount(tasks.length, "task"), "bold"), ...counts];

  const hasMoreLine = tasks.length >= height && height > TASK_LIST_HEIGHT;
  const chosen = new Set(groups.flatMap(({ members }) => members).slice(0, height - (hasMoreLine ? 2 : 1)));
  const shown = tasks.filter((task) => chosen.has(task));
  const more = hasMoreLine ? [[span(`… ${tasks.length - shown.length} more`, "dim")]] : [];
  return [head, ...taskRows(shown, Math.min(width, MAX_ROW_WIDTH), at), ...more].map((line) => clip(line, width));
}

/** A title is written by the model, so it is cut and kept on one line. */
export const taskTitle = (title: string): Span => span(textStart(oneLine(title), MAX_TEXT_LENGTH), "bold");

/** A task's calls so far, its tokens and its time. All three are empty until it starts. */
export function taskFigures(task: TaskView, at: number): string[] {
  const elapsed = task.elapsed(at);
  if (elapsed === undefined) return ["", "", ""];
  return [formatCount(task.calls.size, "call"), formatTokens(task.tokens), formatDuration(elapsed)];
}

function taskRows(tasks: readonly TaskView[], width: number, at: number): Line[] {
  const widest = (text: (task: TaskView) => string): number => Math.max(0, ...tasks.map((task) => widthOf(text(task))));
  const labelWidth = widest(({ label }) => `#${label} `);
  // The columns are wide enough for usual figures, so that the rows do not shift as the figures grow.
  const [calls, tokens, time] = [10, 13, 8].map((least, index) => ({
    index,
    width: Math.max(least, 1 + widest((task) => taskFigures(task, at)[index] ?? "")),
  }));
  const choices = [[calls, tokens, time], [calls, time], [time]].map((row) => row.filter((it) => it !== undefined));
  const roomBeside = (row: readonly { width: number }[]): number =>
    row.reduce((room, column) => room - column.width, width - 2 - labelWidth);
  const columns = choices.find((row) => roomBeside(row) >= MIN_TEXT_WIDTH) ?? [];
  const room = Math.max(0, roomBeside(columns));
  const titleWidth = Math.min(
    widest(({ info }) => taskTitle(info.title).text),
    Math.floor(room * 0.45),
  );
  const activityWidth = Math.max(0, room - titleWidth - 2);

  return tasks.map((task) => {
    const { sign, style } = TASK_MARKS[task.status];
    const figures = taskFigures(task, at);
    return [
      span(`${task.status === "running" ? spinner(at) : sign} `, style),
      ...fit([span(`#${task.label}`, "dim")], labelWidth),
      ...fit([taskTitle(task.info.title)], titleWidth),
      spaces(2),
      ...fit(activityOf(task, activityWidth), activityWidth),
      ...columns.flatMap(({ index, width }) => fit([span(figures[index] ?? "", "dim")], width, "right")),
    ];
  });
}

/** The task's current call. For a task that has ended, the start of its answer or the reason why it has none. */
function activityOf({ ending, status, openCalls, activity }: TaskView, width: number): Line {
  const brief = (text: string): string => oneLine(textStart(text, MAX_TEXT_LENGTH));
  if (ending?.status === "finished") return [span(brief(ending.answer), "dim")];
  if (ending) return [span(brief(ending.message ?? ending.status), TASK_MARKS[status].style)];
  const [current, ...others] = openCalls;
  if (!current) return [span(status === "queued" ? "queued" : brief(activity), "dim")];
  const waits = current.state.status === "waiting" ? "waiting: " : "";
  const tool = span(`${waits}${toolLabel(current.call)} `, STATUS_MARKS[current.state.status].style);
  const more = span(others.length > 0 ? ` +${others.length}` : "", "dim");
  const summary = span(textEnds(current.call.summary, MAX_TEXT_LENGTH));
  return [tool, clipMiddle(summary, Math.max(0, width - lineWidth([tool, more]))), more];
}
