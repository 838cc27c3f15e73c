import { type CallInfo, hasEnded, isProgram, type ResultBlock, toolLabel } from "../../contract/call.ts";
import type { FileDiff } from "../../contract/changes.ts";
import { now } from "../../contract/event.ts";
import { isMedia } from "../../contract/media.ts";
import { formatDuration } from "../text/format.ts";
import { clip, indent, plainTextLines, prose, quoted, wrapWords } from "../text/layout.ts";
import { dim, type Line, linesOf, spaces, span } from "../text/line.ts";
import { codeLines } from "../text/syntax.ts";
import { textEnds } from "../text/visible.ts";
import { STATUS_MARKS } from "./batch-lines.ts";
import { type CallRow, type TaskView, type TrackedCall, titleOf } from "./batch-view.ts";
import { fileDiffLines } from "./change-lines.ts";
import { withoutColours } from "./command-output.ts";
import { isEdit } from "./outcome-lines.ts";
import type { Page, PageLines } from "./pager.ts";
import { exactLines, footprintText } from "./question-lines.ts";
import { lazily, type Part } from "./scroll.ts";
import { TASK_MARKS, taskFigures } from "./task-lines.ts";

/** What `/show` can open: call `4`, then its task `4.2`, then that task's call `4.2.1`, and so on. */
export function callPages(calls: readonly CallRow[], root: string): Page[] {
  const callPage = (call: TrackedCall, label: string): Page => ({
    label,
    inputs: [call.state, call.progress, call.diffs, call.inner?.size, call.inner?.unfinished],
    lines: (width) => callDetail(call, label, root, width),
  });
  const taskPages = (task: TaskView): Page[] => [
    { label: task.label, inputs: [task.ending ?? now()], lines: (width) => taskDetail(task, width) },
    ...[...task.calls.values()].map((call, index) => callPage(call, `${task.label}.${index + 1}`)),
  ];
  return calls.flatMap((row) => [callPage(row, String(row.number)), ...row.tasks.flatMap(taskPages)]);
}

const heading = (text: string): Line => [span(text, "accent", "bold")];
const section = (name: string, parts: readonly Part[]): Part[] => (parts.length > 0 ? [heading(name), ...parts] : []);

/** Draws a task's answer, its calls a line each, and its prompt. */
function taskDetail(task: TaskView, width: number): PageLines {
  const { info, label, status, ending } = task;
  const { sign, style } = TASK_MARKS[status];
  const quote = (text: string | undefined): Line[] => (text ? quoted(plainTextLines(text, width - 2)) : []);
  const facts = [info.access === "read" ? "read-only" : "may write", ...Object.values(taskFigures(task, now()))];
  const calls = [...task.calls.values()].map((call, index) => briefLine(call, `${label}.${index + 1}`, width));
  return [
    clip([dim(`#${label} `), span(titleOf(info), "bold"), span(`  ${sign} ${status}`, style)], width),
    ...prose(facts.join(" · "), width, "dim"),
    ...section("Why it stopped", quote(ending?.message)),
    ...section(status === "finished" ? "Answer" : "Last words", quote(ending?.answer)),
    ...section("Changed files", quote(ending?.changed.join("\n"))),
    ...section("Calls", calls),
    ...section("Prompt", quote(info.prompt)),
  ];
}

/** Draws a call's changes, and its whole input and output. */
function callDetail(tracked: TrackedCall, label: string, root: string, width: number): PageLines {
  const { call, state, progress, diffs = [], inner } = tracked;
  const { sign, style } = STATUS_MARKS[state.status];
  const time = "ms" in state ? ` in ${formatDuration(state.ms)}` : "";
  const text = hasEnded(state) ? state.result.content.map(blockText).join("\n") : progress;
  const output = text ? linesOf(withoutColours(text).replace(/\n$/, "")) : linesOf("none", "dim");
  const touches = footprintText(call, root);
  // The diff of an edit says all that its input does.
  const isShownByDiff = isEdit(call) && diffs.length > 0 && diffs.every(({ hunks }) => hunks);
  const calls = [...(inner?.rows.values() ?? [])].map((row) => briefLine(row, row.number, width));
  return [
    clip([dim(`#${label} `), span(toolLabel(call), "bold"), span(`  ${sign} ${state.status}${time}`, style)], width),
    ...(touches && !isShownByDiff ? wrapWords([dim(touches)], width) : []),
    ...(isShownByDiff ? [] : [heading("Input"), ...exactLines(inputLines(call), width)]),
    ...section("Changes", changeLines(diffs, width)),
    ...section(hasEnded(state) ? "Output" : "Latest output", exactLines(output, width)),
    ...section("Calls", calls),
  ];
}

/** A formatter may have changed many files, so they too are laid out as they come into view. */
const changeLines = (diffs: readonly FileDiff[], width: number): Part[] =>
  lazily(diffs, { lengthOf: ({ hunks = "" }) => hunks.length, width: width / 2 }, (some) =>
    some.flatMap((diff) => [...fileDiffLines(diff, width), []]),
  );

/** A call of a task or a program, in one line. */
function briefLine({ call, state }: TrackedCall, label: string | number, width: number): Line {
  const { sign, style } = STATUS_MARKS[state.status];
  const name = [span(`${sign} `, style), dim(`#${label} `), span(toolLabel(call), "bold")];
  const rehearsed = dim(call.rehearsal ? " (rehearsal)" : "");
  return clip([...name, rehearsed, span(` ${textEnds(call.summary)}`)], width);
}

/** Strings are shown without quoting, because a file's text is unreadable as JSON. */
function inputLines(call: CallInfo): Line[] {
  const { input } = call;
  if (typeof input !== "object" || input === null) return linesOf(String(input));
  return Object.entries(input).flatMap(([name, value]) => {
    const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
    const label = dim(`${name}: `);
    const lines = name === "code" && isProgram(call) ? codeLines(text, "js") : linesOf(text);
    return lines.length > 1 ? [[label], ...indent(lines, [spaces(2)])] : indent(lines, [label]);
  });
}

function blockText(block: ResultBlock): string {
  if (block.type === "text") return block.text;
  return isMedia(block) ? `[${block.type}]` : JSON.stringify(block, null, 2);
}
