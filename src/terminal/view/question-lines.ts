import { type CallInfo, isProgram, toolLabel } from "../../contract/call.ts";
import type { Resource } from "../../contract/footprint.ts";
import type { Preview, Question } from "../../contract/gate.ts";
import { countLines } from "../../workspace/diff.ts";
import { clip, type Line, linesOf, type Span, spaces, span } from "../text/line.ts";
import { textStart } from "../text/visible.ts";
import { hang } from "../text/wrap.ts";
import { countSpans, diffLines } from "./diff-lines.ts";
import { lazily, lengthOf, type Part, wrapBehind } from "./scroll.ts";
import { taskTitle } from "./task-lines.ts";

const MAX_TITLE_WIDTH = 32;

/** A question, with the number that its call has on the screen. A task's question has the task's number. */
export interface NumberedQuestion extends Question {
  readonly number?: string;
}

/** Draws a whole question. Untrusted text stands behind a margin, so that it cannot pass for part of the gate. */
export function questionLines(question: NumberedQuestion, root: string, width: number): Part[] {
  const { call, preview, concern } = question;
  const title = [...callName(question), ...subject(question, root)];
  const touched = !call.toolset && preview.kind === "text" ? footprintText(call, root) : "";
  return [
    ...hang(span(""), [[...title, span(touched && `  ${touched}`, "dim")]], width),
    ...(concern ? hang(span("! ", "warn", "bold"), [[span(concern, "warn")]], width) : []),
    ...previewLines(preview, width),
  ];
}

/** The question in one line, which may be too wide. */
export function headline(question: NumberedQuestion, root: string): Line {
  const { call, preview, concern } = question;
  return [
    ...callName(question),
    span(concern ? " !" : "", "warn", "bold"),
    ...(preview.kind === "diff" ? subject(question, root) : [span(` ${textStart(call.summary, 400)}`, "code")]),
  ];
}

export function footprintText(call: CallInfo, root: string): string {
  const { name, footprint } = call;
  if (!footprint || isProgram(call)) return "";
  const { reads, writes, role, access, sandboxed } = footprint;
  if (access === "workspace-write") return "runs alone in the sandbox; its changes are applied if it succeeds";
  if (sandboxed) return "runs in the sandbox, beside other checks";
  if (role === "check") return "the model says it changes nothing; runs without a sandbox, beside other checks";
  if (role === "remote-read")
    return "the model says it only reads from the network or a daemon; runs beside other such calls";
  // Everyone knows that of a command. Of any other tool, it explains why its calls do not overlap.
  if (!reads && !writes) return name === "shell" ? "" : "may touch anything; runs alone";
  const list = (resources: readonly Resource[]): string =>
    resources.map((resource) => resourceText(resource, root)).join(", ") || "nothing";
  return [...(writes ? [`writes ${list(writes)}`] : []), ...(reads ? [`reads ${list(reads)}`] : [])].join("; ");
}

/** Wraps text without losing a character. The margin shows whether a row is a new line or continues one. */
export function exactLines(lines: readonly Line[], width: number): Part[] {
  return lazily(lines, { lengthOf, width: width - 2 }, (some) =>
    some.flatMap((line) => wrapBehind(line, width - 2, [span("│ ", "dim")], [span("┆ ", "dim")])),
  );
}

export function callName({ call, number, task }: NumberedQuestion): Line {
  // The title is quoted and cut short, so that the model cannot make it pass for the call or push the call away.
  const title = task && clip([span(taskTitle(task.title).text.replaceAll('"', "'"), "accent")], MAX_TITLE_WIDTH);
  return [
    span(number === undefined ? "" : `#${number} `, "dim"),
    ...(title ? [span('task "', "dim"), ...title, span('": ', "dim")] : []),
    span(toolLabel(call), "bold"),
  ];
}

function previewLines(preview: Preview, width: number): Part[] {
  return preview.kind === "text" ? exactLines(linesOf(preview.text, "code"), width) : diffLines(preview, width);
}

function subject({ call, preview }: Question, root: string): Span[] {
  if (preview.kind === "text")
    return preview.text.includes(call.summary.replace(/^\d+ × /, "")) ? [] : [span(` ${call.summary}`)];
  return [
    span(` ${relative(preview.path, root)}`),
    span(preview.isNew ? " (new file)" : "", "dim"),
    spaces(2),
    ...countSpans(countLines(preview.hunks)),
  ];
}

function resourceText(resource: Resource, root: string): string {
  if (resource.kind === "path") return relative(resource.path, root);
  if (resource.kind === "key") return resource.key;
  return resource.kind === "every-path" ? "every path" : "everything";
}

const relative = (path: string, root: string): string =>
  path.startsWith(`${root}/`) ? path.slice(root.length + 1) : path;
