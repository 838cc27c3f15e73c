import {
  type CallId,
  type CallInfo,
  type CallState,
  hasEnded,
  isProgram,
  textOf,
  toolLabel,
} from "../../contract/call.ts";
import type { Listener } from "../../contract/event.ts";
import { kindOf, UNKNOWN } from "../../contract/footprint.ts";
import { addToGroup } from "../../contract/group-by.ts";
import type { TaskInfo } from "../../contract/task.ts";
import { textEnds } from "../text/cut.ts";
import { formatDuration, formatStatuses, sandboxMark } from "../text/format.ts";
import { visibleLine } from "../text/visible.ts";

const MAX_PART_LENGTH = 160;

/** Live status as plain lines, for a stderr that is a file or a pipe. When quiet, warnings alone. */
export function statusLines(write: (text: string) => void, { quiet = false } = {}): Listener {
  const calls = new Map<CallId, CallInfo>();
  const endsOfChildren = new Map<CallId, string[]>();
  const tasks = new Map<string, Listener>();
  const isInProgram = ({ parent }: CallInfo): boolean => {
    const above = parent === undefined ? undefined : calls.get(parent);
    return above !== undefined && (isProgram(above) || isInProgram(above));
  };
  return (event, at) => {
    if (event.type === "task") tasks.set(event.task.id, taskLines(event.task, write, quiet));
    if (event.type === "task_event" || event.type === "task_end") tasks.get(event.task)?.(event, at);
    if (event.type === "notice" && (!quiet || event.level === "warning")) write(`${visibleLine(event.text)}\n`);
    if (quiet) return;
    if (event.type === "retry")
      write(`${visibleLine(event.reason)}. Trying again in ${formatDuration(event.waitMs)}.\n`);
    else if (event.type === "call") calls.set(event.call.id, event.call);
    else if (event.type === "call_state") {
      const call = calls.get(event.id);
      if (!call || call.rehearsal || event.state.status === "waiting" || event.state.status === "asking") return;
      const { state } = event;
      // A program may make thousands of calls, so its reads get a line only if they go wrong.
      const isQuiet = isInProgram(call) && (state.status === "running" || (state.status === "done" && onlyReads(call)));
      if (call.parent && hasEnded(state)) addToGroup(endsOfChildren, call.parent, state.status);
      if (isQuiet) return;
      const ends = endsOfChildren.get(call.id);
      const hasOwnError = isProgram(call) && state.status !== "done";
      const detail = ends && !hasOwnError ? `: ${formatStatuses(ends)}` : detailOf(state);
      write(`${state.status.padEnd(8)}${brief(toolLabel(call))} ${brief(call.summary)}${sandboxMark(call)}${detail}\n`);
    }
  };
}

/** The lines of one task, each of which begins with the task's title. */
function taskLines({ title }: TaskInfo, write: (text: string) => void, quiet: boolean): Listener {
  const writeTitled = (text: string): void => write(`[${brief(title)}] ${text}`);
  const lines = statusLines(writeTitled, { quiet });
  return (event, at) => {
    if (event.type === "task_event") lines(event.event, at);
    if (event.type !== "task_end" || quiet) return;
    const { status, message } = event.ending;
    writeTitled(`${status}${message ? `: ${brief(message)}` : ""}\n`);
  };
}

const onlyReads = ({ footprint = UNKNOWN }: CallInfo): boolean => kindOf(footprint) === "observation";

function detailOf(state: CallState): string {
  if (!("result" in state)) return "";
  if (state.status === "done") return ` (${formatDuration(state.ms)})`;
  // A command's verdict is its last line.
  return `: ${brief(textOf(state.result).trimEnd().split("\n").at(-1) ?? "")}`;
}

const brief = (text: string): string => visibleLine(textEnds(text, MAX_PART_LENGTH));
