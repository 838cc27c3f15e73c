import { type CallId, type CallInfo, type CallState, type StateFields, stateFields } from "../contract/call.ts";
import type { AgentEvent } from "../contract/event.ts";
import type { UnapprovedCall } from "../contract/gate.ts";

/** One item of `tool_calls`. Users' programs read these fields. */
export interface ToolCallRecord extends Partial<StateFields> {
  readonly id: string;
  readonly name: string;
  readonly toolset?: string;
  readonly parent?: string;
  readonly input: unknown;
  readonly sandboxed?: true;
}

/** Gathers the calls of one run from its events. */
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

  get toolCalls(): ToolCallRecord[] {
    return [...this.#calls.values()].map(({ call: { id, name, toolset, parent, input, footprint }, state }) => ({
      ...{ id, name, toolset, parent, input },
      sandboxed: footprint?.sandboxed,
      ...(state && stateFields(state)),
    }));
  }

  /** The calls that were denied because nobody could be asked. */
  get unapproved(): UnapprovedCall[] {
    return [...this.#calls.values()].flatMap(({ call, state }) =>
      state?.status === "denied" && state.by === "nobody" ? { call, rules: state.rules } : [],
    );
  }
}
