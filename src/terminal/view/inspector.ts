import { hasEnded, isProgram, type ResultBlock, toolLabel } from "../../contract/call.ts";
import type { FileDiff } from "../../contract/changes.ts";
import { now } from "../../contract/event.ts";
import { isMedia } from "../../contract/media.ts";
import { formatDuration } from "../text/format.ts";
import { clip, type Line, linesOf, spaces, span } from "../text/line.ts";
import { codeLines } from "../text/syntax.ts";
import { textEnds } from "../text/visible.ts";
import { indent, wrapWords } from "../text/wrap.ts";
import type { BatchView, CallRow } from "./batch-view.ts";
import { STATUS_MARKS } from "./call-lines.ts";
import { fileDiffLines } from "./change-lines.ts";
import { withoutColours } from "./command-output.ts";
import { isEdit, MAX_TEXT_LENGTH } from "./outcome-lines.ts";
import type { Page } from "./pager.ts";
import { exactLines, footprintText } from "./question-lines.ts";
import { lazily, type Part } from "./scroll.ts";
import { TASK_MARKS, taskFigures, taskTitle } from "./task-lines.ts";
import type { TaskView, TrackedCall } from "./task-view.ts";

/** What `/show` can open: call `4`, then its task `4.2`, then that task's call `4.2.1`, and so on. */
export function callPages(calls: readonly CallRow[], root: string): Page[] {
  const callPage = (call: TrackedCall, label: string, inner?: BatchView): Page => ({
    label,
    inputs: [call.state, call.progress, call.diffs, inner?.size, inner?.unfinished],
    lines: (width) => callDetail(call, { label, root, inner }, width),
  });
  const taskPages = (task: TaskView): Page[] => [
    { label: task.label, inputs: [task.ending ?? now()], lines: (width) => taskDetail(task, width, now()) },
    ...[...task.calls.values()].map((call, index) => callPage(call, `${task.label}.${index + 1}`)),
  ];
  return calls.flatMap((row) => [callPage(row, String(row.number), row.inner), ...row.tasks.flatMap(taskPages)]);
}

const heading = (text: string): Line => [span(text, "accent", "bold")];

/** Draws a task's answer, its calls a line each, and its prompt. The first line is its title. */
function taskDetail(task: TaskView, width: number, at: number): [Line, ...Part[]] {
  const { info, label, status, ending } = task;
  const { sign, style } = TASK_MARKS[status];
  const section = (name: string, text: string | undefined): Line[] =>
    text
      ? [
          heading(name),
          ...linesOf(text.trimEnd())
            .flatMap((line) => wrapWords(line, width - 2))
            .map((line) => [span("│ ", "dim"), ...line]),
        ]
      : [];
  const facts = [info.access === "read" ? "read-only" : "may write", ...taskFigures(task, at)].filter(Boolean);
  const calls = [...task.calls.values()].map((call, index) => briefLine(call, `${label}.${index + 1}`, width));
  return [
    clip([span(`#${label} `, "dim"), taskTitle(info.title), span(`  ${sign} ${status}`, style)], width),
    ...wrapWords([span(facts.join(" · "), "dim")], width),
    ...section("Why it stopped", ending?.message),
    ...section(status === "finished" ? "Answer" : "Last words", ending?.answer),
    ...section("Changed files", ending?.changed.join("\n")),
    ...(calls.length > 0 ? [heading("Calls"), ...calls] : []),
    ...section("Prompt", info.prompt),
  ];
}

/** Draws a call's changes, and its whole input and output. The first line is its title. */
function callDetail(
  { call, state, progress, diffs = [] }: TrackedCall,
  { label, root, inner }: { label: string; root: string; inner?: BatchView },
  width: number,
): [Line, ...Part[]] {
  const { sign, style } = STATUS_MARKS[state.status];
  const time = "ms" in state ? ` in ${formatDuration(state.ms)}` : "";
  const output = hasEnded(state) ? state.result.content.map(blockText).join("\n") : progress;
  const touches = footprintText(call, root);
  // The diff of an edit says all that its input does.
  const isShownByDiff = isEdit(call) && diffs.length > 0 && diffs.every(({ hunks }) => hunks);
  const calls = [...(inner?.rows.values() ?? [])].map((row) => briefLine(row, String(row.number), width));
  return [
    clip(
      [span(`#${label} `, "dim"), span(toolLabel(call), "bold"), span(`  ${sign} ${state.status}${time}`, style)],
      width,
    ),
    ...(touches && !isShownByDiff ? wrapWords([span(touches, "dim")], width) : []),
    ...(isShownByDiff ? [] : [heading("Input"), ...exactLines(inputLines(call.input, isProgram(call)), width)]),
    ...(diffs.length > 0 ? [heading("Changes"), ...changeLines(diffs, width)] : []),
    heading(hasEnded(state) ? "Output" : "Latest output"),
    ...exactLines(output ? linesOf(withoutColours(output).replace(/\n$/, "")) : linesOf("none", "dim"), width),
    ...(calls.length > 0 ? [heading("Calls"), ...calls] : []),
  ];
}

/** A formatter may have changed many files, so they too are laid out as they come into view. */
const changeLines = (diffs: readonly FileDiff[], width: number): Part[] =>
  lazily(diffs, { lengthOf: ({ hunks = "" }) => hunks.length, width: width / 2 }, (some) =>
    some.flatMap((diff) => [...fileDiffLines(diff, width), []]),
  );

/** A call of a task or a program, in one line. */
function briefLine({ call, state }: TrackedCall, label: string, width: number): Line {
  const { sign, style } = STATUS_MARKS[state.status];
  const name = [span(`${sign} `, style), span(`#${label} `, "dim"), span(toolLabel(call), "bold")];
  const rehearsed = span(call.rehearsal ? " (rehearsal)" : "", "dim");
  return clip([...name, rehearsed, span(` ${textEnds(call.summary, MAX_TEXT_LENGTH)}`)], width);
}

/** Strings are shown without quoting, because a file's text is unreadable as JSON. */
function inputLines(input: unknown, isCode: boolean): Line[] {
  if (typeof input !== "object" || input === null) return linesOf(String(input));
  return Object.entries(input).flatMap(([name, value]) => {
    const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
    const label = span(`${name}: `, "dim");
    const lines = name === "code" && isCode ? codeLines(text, "js") : linesOf(text);
    return lines.length > 1 ? [[label], ...indent(lines, [spaces(2)])] : [[label, ...lines.flat()]];
  });
}

function blockText(block: ResultBlock): string {
  if (block.type === "text") return block.text;
  return isMedia(block) ? `[${block.type}]` : JSON.stringify(block, null, 2);
}
