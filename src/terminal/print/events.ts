import { stateFields } from "../../contract/call.ts";
import type { AgentEvent, Listener } from "../../contract/event.ts";
import { toJson } from "../../contract/safe-json.ts";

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
