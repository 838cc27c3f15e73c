// The types that both entry points publish. They import no other package, so a user's compiler needs neither a
// particular version of the SDK nor any of our dependencies.
import type { Footprint, ToolContext, ToolDefinition } from "../../tools/sources/defined/define-tool.ts";
import type { Call, CallState, SchedulingOptions } from "../contract/published.ts";
import type { Usage } from "../contract/usage.ts";

/** What `defineTool` returns, whatever its input is. */
export interface Tool extends Omit<ToolDefinition, "run" | "footprint"> {
  footprint?(input: never): Footprint | Promise<Footprint>;
  run(input: never, context: ToolContext): unknown;
}

/** A call that waits for approval. Its texts come from the model, so escape them before you show them. */
export interface PendingCall extends Call {
  /** The call's main values on one line, such as a path, a command or a host. */
  readonly summary: string;
  /** Exactly what would run, or the diff of an edit. */
  readonly preview: string;
  /** Set if there is a special reason to ask, such as `reads a secret: .env`. */
  readonly concern?: string;
  /** The id of the delegated task that made the call. */
  readonly task?: string;
  /** A program has yet to make this call, and may never make it. No event has its id. */
  readonly rehearsed?: true;
}

/** The model is told the `reason` of a denial, so that it can do something else. */
export type Decision = boolean | { readonly approved: boolean; readonly reason?: string };

/**
 * Decides about the calls that would ask. Return one decision for all of them, or a list with one for each. If it throws
 * or returns anything else, none is approved. `signal` aborts when the answer is no longer needed.
 */
export type Approve = (
  calls: readonly PendingCall[],
  context: { readonly signal: AbortSignal },
) => Decision | readonly Decision[] | Promise<Decision | readonly Decision[]>;

/** What happens while a batch runs. Later versions may add types, so ignore those that you do not know. */
export type BatchEvent =
  | ({ readonly type: "call" } & Call)
  | ({ readonly type: "call_state"; readonly id: string } & CallState)
  /** A running tool has reported a line of progress. */
  | { readonly type: "call_progress"; readonly id: string; readonly line: string }
  /** Something that the command line would print on stderr. */
  | { readonly type: "notice"; readonly level: "info" | "warning"; readonly text: string };

/** What happens during a run. Later versions may add types, so ignore those that you do not know. */
export type AgentEvent =
  | BatchEvent
  /** The next piece of the reply that is streaming. */
  | { readonly type: "text"; readonly text: string }
  /** A request failed, and will be sent again. Forget the text and the calls that it had brought so far. */
  | { readonly type: "retry"; readonly attempt: number; readonly wait_ms: number; readonly reason: string }
  /** A reply is complete. */
  | { readonly type: "reply"; readonly stop_reason: string; readonly text: string; readonly usage: Usage }
  /** The model has delegated a task. `task` is its id, and `call` is the id of the `delegate` call. */
  | { readonly type: "task"; readonly task: string; readonly call: string; readonly title: string }
  | { readonly type: "task_event"; readonly task: string; readonly event: AgentEvent }
  | {
      readonly type: "task_end";
      readonly task: string;
      readonly status: "finished" | "unfinished" | "failed" | "interrupted";
      readonly answer: string;
    };

/** The options that `runBatch` and `createAgent` share. */
export interface SharedOptions<Event> extends SchedulingOptions {
  /** Without it, every call that would ask is denied. */
  readonly approve?: Approve;
  /** When it aborts, no further call starts, and the signals of the running calls abort. */
  readonly signal?: AbortSignal;
  /** It only watches. What it throws is ignored, and a promise that it returns is not awaited. */
  readonly onEvent?: (event: Event) => unknown;
}
