// The types that both entry points publish. They import no other package, so a user's compiler needs neither a
// particular version of the SDK nor any of our dependencies.
import type { Footprint, ToolContext, ToolDefinition } from "../../tools/sources/defined/define-tool.ts";

/** What `defineTool` returns, whatever its input is. */
export interface Tool extends Omit<ToolDefinition, "run" | "footprint"> {
  footprint?(input: never): Footprint | Promise<Footprint>;
  run(input: never, context: ToolContext): unknown;
}

/** One use of a tool, as the model asked for it. */
export interface Call {
  readonly id: string;
  readonly name: string;
  readonly input: unknown;
  /** For one value of an `each` list, the id of the call that passed the list. */
  readonly parent?: string;
  /** `browser` or `computer`, for a member of that toolset. */
  readonly toolset?: string;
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

/** Where a call stands. The last four statuses are final, and only `done` is a success. */
export interface CallState {
  readonly status: "waiting" | "asking" | "running" | "done" | "failed" | "skipped" | "denied";
  /** The ids of the calls that a waiting call waits for. */
  readonly on?: readonly string[];
  readonly is_error?: boolean;
  /** The text of the call's result. */
  readonly output?: string;
  /** How long the call ran, in milliseconds. */
  readonly ms?: number;
}

/** What happens while a batch runs. Later versions may add types, so ignore those that you do not know. */
export type BatchEvent =
  | ({ readonly type: "call" } & Call)
  | ({ readonly type: "call_state"; readonly id: string } & CallState)
  /** A running tool has reported a line of progress. */
  | { readonly type: "call_progress"; readonly id: string; readonly line: string }
  /** Something that the command line would print on stderr. */
  | { readonly type: "notice"; readonly level: "info" | "warning"; readonly text: string };

/** The options that `runBatch` and `createAgent` share. */
export interface SharedOptions<Event> {
  /** Without it, every call that would ask is denied. */
  readonly approve?: Approve;
  /** When it aborts, no further call starts, and the signals of the running calls abort. */
  readonly signal?: AbortSignal;
  /** It only watches. What it throws is ignored, and a promise that it returns is not awaited. */
  readonly onEvent?: (event: Event) => unknown;
  /** `auto`, the default, orders calls by footprint. `sequential` runs one at a time, and `parallel` all at once. */
  readonly strategy?: "auto" | "sequential" | "parallel";
  /** The most calls that run at once. The default is 32. */
  readonly concurrency?: number;
  /** The workspace, from which relative paths start. The default is the current folder. */
  readonly cwd?: string;
  /** Whether the model may call the tools from JavaScript. For `createAgent` the default is true if there are `tools`. */
  readonly programs?: boolean;
}
