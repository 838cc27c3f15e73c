import { toolLabel } from "../../contract/call.ts";
import { maxOf, sumOf } from "../../contract/collections.ts";
import { oneLine } from "../../contract/text.ts";
import { formatCount, formatDuration, formatTokens } from "../text/format.ts";
import { clip, clipMiddle, dotted, fit } from "../text/layout.ts";
import { dim, type Line, lineWidth, type Size, spaces, span } from "../text/line.ts";
import { textEnds, textStart } from "../text/visible.ts";
import { MAX_ROW_WIDTH, STATUS_MARKS, spinner } from "./batch-lines.ts";
import { type BatchView, type TaskStatus, type TaskView, titleOf } from "./batch-view.ts";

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
/** The columns are wide enough for usual figures, so that the rows do not shift as the figures grow. */
const FIGURE_WIDTHS = { calls: 10, tokens: 13, time: 8 };
type Figure = keyof typeof FIGURE_WIDTHS;
const FIGURE_CHOICES: Figure[][] = [["calls", "tokens", "time"], ["calls", "time"], ["time"]];
/** The columns of figures give way, tokens first, until the title and the current call have this much room. */
const MIN_TEXT_WIDTH = 24;

/** Draws the counts and a row for each task in at most `height` lines. Tasks at work are the last to be left out. */
export function taskLines(batch: BatchView, { width, height }: Size, at: number): Line[] {
  const tasks = [...batch.tasks.values()];
  if (tasks.length === 0 || height < 1) return [];
  const groups = Object.entries(TASK_MARKS)
    .map(([name, { style }]) => ({ name, style, members: tasks.filter(({ status }) => status === name) }))
    .filter(({ members }) => members.length > 0);
  const counts = groups.map(({ name, style, members }) => [span(`${members.length} ${name}`, style)]);
  const head = dotted([span(formatCount(tasks.length, "task"), "bold")], ...counts);

  const hasMoreLine = tasks.length >= height && height > TASK_LIST_HEIGHT;
  const chosen = new Set(groups.flatMap(({ members }) => members).slice(0, height - (hasMoreLine ? 2 : 1)));
  const shown = tasks.filter((task) => chosen.has(task));
  const more = hasMoreLine ? [[dim(`… ${tasks.length - shown.length} more`)]] : [];
  return [head, ...taskRows(shown, Math.min(width, MAX_ROW_WIDTH), at), ...more].map((line) => clip(line, width));
}

/** A task's calls so far, its tokens and its time. It has none until it starts. */
export function taskFigures(task: TaskView, at: number): Partial<Record<Figure, string>> {
  const elapsed = task.elapsed(at);
  if (elapsed === undefined) return {};
  const calls = formatCount(task.calls.size, "call");
  return { calls, tokens: formatTokens(task.tokens), time: formatDuration(elapsed) };
}

function taskRows(tasks: readonly TaskView[], width: number, at: number): Line[] {
  const labelWidth = maxOf(tasks, ({ label }) => `#${label} `.length);
  const columnWidth = (figure: Figure): number =>
    maxOf(tasks, (task) => 1 + (taskFigures(task, at)[figure]?.length ?? 0), FIGURE_WIDTHS[figure]);
  const roomBeside = (figures: Figure[]): number => width - 2 - labelWidth - sumOf(figures, columnWidth);
  const figures = FIGURE_CHOICES.find((choice) => roomBeside(choice) >= MIN_TEXT_WIDTH) ?? [];
  const columns = figures.map((figure) => ({ figure, width: columnWidth(figure) }));
  const room = Math.max(0, roomBeside(figures));
  const titleWidth = maxOf(tasks, ({ info }) => Math.min(lineWidth([span(titleOf(info))]), Math.floor(room * 0.45)));
  const activityWidth = Math.max(0, room - titleWidth - 2);

  return tasks.map((task) => [
    span(`${task.status === "running" ? spinner(at) : TASK_MARKS[task.status].sign} `, TASK_MARKS[task.status].style),
    ...fit([dim(`#${task.label}`)], labelWidth),
    ...fit([span(titleOf(task.info), "bold")], titleWidth),
    spaces(2),
    ...fit(activityOf(task, activityWidth), activityWidth),
    ...columns.flatMap(({ figure, width }) => fit([dim(taskFigures(task, at)[figure] ?? "")], width, "right")),
  ]);
}

/** The task's current call. For a task that has ended, the start of its answer or the reason why it has none. */
function activityOf({ ending, status, openCalls, activity }: TaskView, width: number): Line {
  const brief = (text: string): string => oneLine(textStart(text));
  if (ending?.status === "finished") return [dim(brief(ending.answer))];
  if (ending) return [span(brief(ending.message ?? ending.status), TASK_MARKS[status].style)];
  const [current, ...others] = openCalls;
  if (!current) return [dim(status === "queued" ? "queued" : brief(activity))];
  const waits = current.state.status === "waiting" ? "waiting: " : "";
  const tool = span(`${waits}${toolLabel(current.call)} `, STATUS_MARKS[current.state.status].style);
  const more = dim(others.length > 0 ? ` +${others.length}` : "");
  const summary = span(textEnds(current.call.summary));
  return [tool, clipMiddle(summary, Math.max(0, width - lineWidth([tool, more]))), more];
}
