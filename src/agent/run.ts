import type { Citation, TurnOutcome } from "../contract/event.ts";
import type { UnapprovedCall } from "../contract/gate.ts";
import { addUsage, NO_USAGE, type Usage } from "../contract/usage.ts";
import type { AgentCore } from "./agent.ts";
import { RunRecord, type ToolCallRecord } from "./run-record.ts";

/** What became of one prompt. */
export interface RunReport {
  readonly outcome: TurnOutcome;
  readonly unapproved: readonly UnapprovedCall[];
  /** Why the journal held an action back, if it did. */
  readonly journalFailure?: string;
  /** JSON output and the library give these fields as they are, between `result` and `error`. */
  readonly fields: {
    readonly stop_reason: string;
    readonly session_id: string | null;
    readonly usage: Usage;
    readonly tool_calls: readonly ToolCallRecord[];
    readonly sources: readonly Citation[];
  };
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
