import { type CallId, type CallInfo, type CallState, stateFields } from "../contract/call.ts";
import type { AgentEvent, TurnOutcome } from "../contract/event.ts";
import type { UnapprovedCall } from "../contract/gate.ts";
import type { RunFields, ToolCall } from "../contract/published.ts";
import { addUsage, NO_USAGE } from "../contract/usage.ts";
import type { AgentCore } from "./agent.ts";

/** What became of one prompt. */
export interface RunReport {
  readonly outcome: TurnOutcome;
  readonly unapproved: readonly UnapprovedCall[];
  /** Why the journal held an action back, if it did. */
  readonly journalFailure?: string;
  /** JSON output and the library give these fields as they are, between `result` and `error`. */
  readonly fields: RunFields;
}

/** Runs one turn, and reports on it. It never rejects. */
export async function runPrompt(agent: AgentCore, ...prompt: Parameters<AgentCore["send"]>): Promise<RunReport> {
  const record = new RunRecord();
  let usage = NO_USAGE;
  const unwatch = agent.events.watch((event) => {
    record.take(event);
    if (event.type === "spent") usage = addUsage(usage, event.usage);
  });
  const outcome = await agent.send(...prompt);
  unwatch();
  return {
    outcome,
    unapproved: record.unapproved,
    journalFailure: agent.session.refusal?.(),
    fields: {
      stop_reason: outcome.stopReason,
      session_id: agent.session.stored?.id ?? null,
      usage,
      tool_calls: record.toolCalls,
      sources: outcome.status === "finished" ? outcome.sources : [],
    },
  };
}

/** Gathers the calls of one run from its events, including the calls of its tasks. */
export class RunRecord {
  readonly #calls = new Map<string, { call: CallInfo; task?: string; state?: CallState }>();
  /** For each conversation, the keys of the calls of its latest attempt, which a retry makes void. */
  readonly #ofAttempt = new Map<string | undefined, string[]>();

  take(event: AgentEvent, task?: string): void {
    const keyOf = (id: CallId): string => `${task ?? ""}/${id}`;
    if (event.type === "task_event") this.take(event.event, event.task);
    else if (event.type === "request") this.#ofAttempt.set(task, []);
    else if (event.type === "retry")
      for (const key of this.#ofAttempt.get(task)?.splice(0) ?? []) this.#calls.delete(key);
    else if (event.type === "call") {
      this.#calls.set(keyOf(event.call.id), { call: event.call, task });
      this.#ofAttempt.get(task)?.push(keyOf(event.call.id));
    } else if (event.type === "call_state") {
      const known = this.#calls.get(keyOf(event.id));
      if (known) known.state = event.state;
    }
  }

  get toolCalls(): (ToolCall & Pick<CallInfo, "rehearsal">)[] {
    return [...this.#calls.values()].map(
      ({ call: { id, name, toolset, parent, input, footprint, rehearsal }, task, state }) => ({
        ...{ id, name, toolset, parent, task, input, rehearsal },
        sandboxed: footprint?.sandboxed,
        ...(state && stateFields(state)),
      }),
    );
  }

  /** The calls that were denied because nobody could be asked. */
  get unapproved(): UnapprovedCall[] {
    return [...this.#calls.values()].flatMap(({ call, state }) =>
      state?.status === "denied" && state.by === "nobody" && !call.rehearsal
        ? { call, rules: state.rules, isEdit: state.isEdit }
        : [],
    );
  }
}
