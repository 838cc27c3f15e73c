import { type CallInfo, type CallState, isProgram, stateFields, textOf, toolLabel } from "../../contract/call.ts";
import { addToGroup } from "../../contract/collections.ts";
import type { AgentEvent, Listener } from "../../contract/event.ts";
import { kindOf, UNKNOWN } from "../../contract/footprint.ts";
import type { UnapprovedCall } from "../../contract/gate.ts";
import { toJson } from "../../contract/json.ts";
import { shellQuoted } from "../../contract/text.ts";
import { formatDuration, formatTally, sandboxMark } from "../text/format.ts";
import { finalLine, textEnds, visibleLine } from "../text/visible.ts";

const MAX_PART_LENGTH = 160;

/** Live status as plain lines, for a stderr that is a file or a pipe. When quiet, warnings alone. */
export function statusLines(write: (text: string) => void, { quiet = false } = {}): Listener {
  const calls = new Map<string, CallInfo>();
  const endsOfChildren = new Map<string, string[]>();
  const tasks = new Map<string, Listener>();
  const isInProgram = ({ parent }: CallInfo): boolean => {
    const above = parent === undefined ? undefined : calls.get(parent);
    return above !== undefined && (isProgram(above) || isInProgram(above));
  };
  const writeState = (call: CallInfo | undefined, state: CallState): void => {
    if (!call || call.rehearsal || state.status === "waiting" || state.status === "asking") return;
    if (call.parent && state.status !== "running") addToGroup(endsOfChildren, call.parent, state.status);
    // A program may make thousands of calls, so its reads get a line only if they go wrong.
    if (isInProgram(call) && (state.status === "running" || (state.status === "done" && onlyReads(call)))) return;
    const ends = endsOfChildren.get(call.id);
    const hasOwnError = isProgram(call) && state.status !== "done";
    const detail = ends && !hasOwnError ? `: ${formatTally(ends)}` : detailOf(state);
    write(`${state.status.padEnd(8)}${brief(toolLabel(call))} ${brief(call.summary)}${sandboxMark(call)}${detail}\n`);
  };
  return (event, at) => {
    if (event.type === "task") {
      const writeTitled = (text: string): void => write(`[${brief(event.task.title)}] ${text}`);
      tasks.set(event.task.id, statusLines(writeTitled, { quiet }));
    } else if (event.type === "task_event") tasks.get(event.task)?.(event.event, at);
    else if (event.type === "task_end") {
      const { status, message } = event.ending;
      const text = message ? `${status}: ${brief(message)}` : status;
      // The ending goes out as a notice of the task, and so gets the task's title.
      tasks.get(event.task)?.({ type: "notice", level: "info", text }, at);
    } else if (event.type === "notice" && (!quiet || event.level === "warning")) write(`${visibleLine(event.text)}\n`);
    else if (quiet) return;
    else if (event.type === "retry")
      write(`${visibleLine(event.reason)}. Trying again in ${formatDuration(event.waitMs)}.\n`);
    else if (event.type === "call") calls.set(event.call.id, event.call);
    else if (event.type === "call_state") writeState(calls.get(event.id), event.state);
  };
}

const onlyReads = ({ footprint = UNKNOWN }: CallInfo): boolean => kindOf(footprint) === "observation";

function detailOf(state: CallState): string {
  if (!("result" in state)) return "";
  if (state.status === "done") return ` (${formatDuration(state.ms)})`;
  return `: ${brief(finalLine(textOf(state.result)))}`;
}

const brief = (text: string): string => visibleLine(textEnds(text, MAX_PART_LENGTH));

/** One line that names the calls and the flags that would allow them. It is undefined if there is no such call. */
export function unapprovedText(denied: readonly UnapprovedCall[]): string | undefined {
  if (denied.length === 0) return undefined;
  const others = denied.filter(({ isEdit }) => !isEdit);
  const allowAll = allowFlags(denied);
  const allowOthers = others.length < denied.length ? allowFlags(others) : undefined;
  const ways = [allowOthers && ["--accept-edits", ...allowOthers], allowAll].flatMap((flags) => flags?.join(" ") ?? []);
  const names = [...new Set(denied.map(({ call }) => toolLabel(call)))].join(", ");
  return `${names} was denied because nobody could be asked. To allow it, pass ${[...ways, "--yes"].join(" or ")}`;
}

/** The flags that would allow these calls, if a few rules can. */
function allowFlags(denied: readonly UnapprovedCall[]): string[] | undefined {
  const rules = [...new Set(denied.flatMap(({ rules }) => rules))];
  if (rules.length > 5 || denied.some(({ rules }) => rules.length === 0)) return undefined;
  return rules.map((rule) => `--allow ${/^[\w.-]+$/.test(rule) ? rule : shellQuoted(rule)}`);
}

/** `--output jsonl`. Text comes once, with its whole reply, so that a retry repeats nothing. */
export function eventLines(write: (text: string) => void): Listener {
  return (given, at) => {
    const [event, task] = given.type === "task_event" ? [given.event, given.task] : [given];
    const fields = fieldsOf(event);
    if (fields) write(`${toJson({ type: event.type, at: Math.round(at), task, ...fields })}\n`);
  };
}

/** It returns nothing for an event that is not printed. */
function fieldsOf(event: AgentEvent): object | undefined {
  switch (event.type) {
    case "request":
      return { model: event.model };
    case "retry":
      return { attempt: event.attempt, wait_ms: event.waitMs, reason: event.reason };
    case "reply":
      return { stop_reason: event.stopReason, text: event.text, sources: event.sources, usage: event.usage };
    case "call": {
      const { id, name, toolset, parent, input, footprint, rehearsal } = event.call;
      return { id, name, toolset, parent, input, sandboxed: footprint?.sandboxed, rehearsal };
    }
    case "call_state":
      return { id: event.id, ...stateFields(event.state) };
    case "notice":
      return { level: event.level, text: event.text };
    case "task": {
      const { id, call, title, access } = event.task;
      return { task: id, call, title, access };
    }
    case "task_end": {
      const { status, answer, message, changed } = event.ending;
      return { task: event.task, status, answer, error: message, changed_files: changed };
    }
    default:
      return undefined;
  }
}
