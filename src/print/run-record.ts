import { type CallId, type CallInfo, type CallState, textOf } from "../contract/call.ts";
import type { AgentEvent } from "../contract/event.ts";
import { toolLabel } from "../view/format.ts";

/** What one headless run did, gathered from its events. */
export class RunRecord {
  readonly #calls = new Map<CallId, { call: CallInfo; state?: CallState }>();
  #ofAttempt: CallId[] = [];

  take(event: AgentEvent): void {
    if (event.type === "request") this.#ofAttempt = [];
    else if (event.type === "retry") for (const id of this.#ofAttempt.splice(0)) this.#calls.delete(id);
    else if (event.type === "call") {
      this.#calls.set(event.call.id, { call: event.call });
      this.#ofAttempt.push(event.call.id);
    } else if (event.type === "call_state") {
      const known = this.#calls.get(event.id);
      if (known) known.state = event.state;
    }
  }

  get toolCalls(): object[] {
    return [...this.#calls.values()].map(({ call: { id, name, toolset, parent, input, footprint }, state }) => ({
      id,
      name,
      toolset,
      parent,
      input,
      sandboxed: footprint?.sandboxed,
      ...(state && stateFields(state)),
    }));
  }

  /** One line on the calls that were denied for want of anybody to ask, with the flags that would allow them. */
  get unasked(): string | undefined {
    const denied = [...this.#calls.values()].flatMap(({ call, state }) =>
      state?.status === "denied" && state.by === "nobody" ? { name: toolLabel(call), rules: state.rules } : [],
    );
    if (denied.length === 0) return undefined;
    const rules = [...new Set(denied.flatMap(({ rules }) => rules))];
    const canName = rules.length <= 5 && denied.every(({ rules }) => rules.length > 0);
    const flags = rules
      .map((rule) => `--allow ${/^[\w.-]+$/.test(rule) ? rule : `'${rule.replaceAll("'", "'\\''")}'`}`)
      .join(" ");
    const names = [...new Set(denied.map(({ name }) => name))].join(", ");
    return `${names} was denied because nobody could be asked. To allow it, pass ${canName ? `${flags} or ` : ""}--yes`;
  }
}

export function stateFields(state: CallState): object {
  if (!("result" in state)) return { status: state.status, ...(state.status === "waiting" && { on: state.on }) };
  const { status, result } = state;
  return {
    status,
    is_error: result.isError,
    output: textOf(result),
    ...("ms" in state && { ms: Math.round(state.ms) }),
  };
}
