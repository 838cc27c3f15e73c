import { stateFields } from "../../contract/call.ts";
import type { Listener } from "../../contract/event.ts";
import { toJson } from "../../contract/safe-json.ts";

/** `--output jsonl`. Text comes once, with its whole reply, so that a retry repeats nothing. */
export function eventLines(write: (text: string) => void): Listener {
  return (event, at) => {
    const print = (fields: object): void => write(`${toJson({ type: event.type, at: Math.round(at), ...fields })}\n`);
    switch (event.type) {
      case "request":
        return print({ model: event.model });
      case "retry":
        return print({ attempt: event.attempt, wait_ms: event.waitMs, reason: event.reason });
      case "reply":
        return print({ stop_reason: event.stopReason, text: event.text, sources: event.sources, usage: event.usage });
      case "call": {
        const { id, name, toolset, parent, input, footprint } = event.call;
        return print({ id, name, toolset, parent, input, sandboxed: footprint?.sandboxed });
      }
      case "call_state":
        return print({ id: event.id, ...stateFields(event.state) });
      case "notice":
        return print({ level: event.level, text: event.text });
    }
  };
}
