import { type CallInfo, stateFields } from "../contract/call.ts";
import type { AgentEvent as CoreEvent, Emit } from "../contract/event.ts";
import type { AgentEvent } from "./agent-types.ts";
import type { Call } from "./types.ts";

/** Passes events on to the caller's `onEvent`. A listener that throws or rejects must not break a batch halfway. */
export function emitterFor(onEvent?: (event: AgentEvent) => unknown): Emit {
  const deliver = async (event: CoreEvent): Promise<unknown> => {
    const published = onEvent && publicEvent(event);
    return published && onEvent(published);
  };
  return (event) => void deliver(event).catch(() => {});
}

/** The input is a copy, so that a listener cannot change what was validated and is about to run. */
export function publicCall({ id, name, input, parent, toolset }: CallInfo): Call {
  return { id, name, input: structuredClone(input), ...(parent && { parent }), ...(toolset && { toolset }) };
}

/** The core's events serve the REPL and change with it. Only these few are published. */
function publicEvent(event: CoreEvent): AgentEvent | undefined {
  switch (event.type) {
    case "call":
      return { type: "call", ...publicCall(event.call) };
    case "call_state":
      return { type: "call_state", id: event.id, ...stateFields(event.state) };
    case "call_progress":
      return { type: "call_progress", id: event.id, line: event.line };
    case "notice":
      return { type: "notice", level: event.level, text: event.text };
    case "text":
      return { type: "text", text: event.text };
    case "retry":
      return { type: "retry", attempt: event.attempt, wait_ms: event.waitMs, reason: event.reason };
    case "reply":
      return { type: "reply", stop_reason: event.stopReason, text: event.text, usage: { ...event.usage } };
    case "task":
      return { type: "task", task: event.task.id, call: event.task.call, title: event.task.title };
    case "task_event": {
      const inner = publicEvent(event.event);
      return inner && { type: "task_event", task: event.task, event: inner };
    }
    case "task_end":
      return { type: "task_end", task: event.task, status: event.ending.status, answer: event.ending.answer };
    default:
      return undefined;
  }
}
