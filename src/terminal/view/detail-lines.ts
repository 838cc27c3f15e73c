import { hasEnded, type ResultBlock, toolLabel } from "../../contract/call.ts";
import { isMedia } from "../../contract/media.ts";
import { formatDuration } from "../text/format.ts";
import { clip, type Line, linesOf, span } from "../text/line.ts";
import { wrapWords } from "../text/wrap.ts";
import { STATUS_MARKS } from "./call-lines.ts";
import { exactLines, footprintText } from "./question-lines.ts";
import { TASK_MARKS, taskFigures, taskTitle } from "./task-lines.ts";
import type { TaskView, TrackedCall } from "./task-view.ts";

const heading = (text: string): Line => [span(text, "accent", "bold")];

/** Draws a task's answer, its calls a line each, and its prompt. The first line is its title. */
export function taskDetail(task: TaskView, width: number, at: number): Line[] {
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
  const calls = [...task.calls.values()].map(({ call, state }, index) => {
    const mark = STATUS_MARKS[state.status];
    const name = [span(`${mark.sign} `, mark.style), span(`#${label}.${index + 1} `, "dim")];
    return clip([...name, span(toolLabel(call), "bold"), span(` ${call.summary}`)], width);
  });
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

/** Draws a call's whole input and output. The first line is its title. */
export function callDetail({ call, state, progress }: TrackedCall, label: string, root: string, width: number): Line[] {
  const { sign, style } = STATUS_MARKS[state.status];
  const time = "ms" in state ? ` in ${formatDuration(state.ms)}` : "";
  const output = hasEnded(state) ? state.result.content.map(blockText).join("\n") : progress;
  return [
    clip(
      [span(`#${label} `, "dim"), span(toolLabel(call), "bold"), span(`  ${sign} ${state.status}${time}`, style)],
      width,
    ),
    ...(call.footprint ? wrapWords([span(footprintText(call.footprint, root), "dim")], width) : []),
    heading("Input"),
    ...exactLines(inputLines(call.input), width),
    heading(hasEnded(state) ? "Output" : "Latest output"),
    ...exactLines(output ? linesOf(output.replace(/\n$/, "")) : linesOf("none", "dim"), width),
  ];
}

/** Strings are shown without quoting, because a file's text is unreadable as JSON. */
function inputLines(input: unknown): Line[] {
  if (typeof input !== "object" || input === null) return linesOf(String(input));
  return Object.entries(input).flatMap(([name, value]) => {
    const text = typeof value === "string" ? value : JSON.stringify(value, null, 2);
    const label = span(`${name}: `, "dim");
    return text.includes("\n")
      ? [[label], ...linesOf(text).map((line) => [span("  "), ...line])]
      : [[label, span(text)]];
  });
}

function blockText(block: ResultBlock): string {
  if (block.type === "text") return block.text;
  return isMedia(block) ? `[${block.type}]` : JSON.stringify(block, null, 2);
}
