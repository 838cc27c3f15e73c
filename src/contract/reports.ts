import type { Ending } from "./call.ts";
import type { TaskEnding } from "./task.ts";
import type { Usage } from "./usage.ts";

// These are printed as they are by `--output json`, so their names are part of the interface.

export interface UndoReport {
  readonly id: string;
  readonly turn: number;
  /** The start of what the user asked for in that turn. */
  readonly prompt?: string;
  /** For a run of `map`, which has no prompt: the name of its output. */
  readonly map?: string;
  readonly changed_at: string;
  /**
   * Unless it is `done`, nothing was changed, and `files` says what would have been. If the user `declined`, or if the
   * undo was `refused` because nobody could be asked, then committed work was at stake or `passes_over` is set.
   */
  readonly outcome: "done" | "dry_run" | "declined" | "refused";
  readonly files: readonly UndoneFile[];
  /** The turn's other actions, such as `write` commands. */
  readonly not_reverted: readonly { readonly name: string; readonly summary: string }[];
  /** The later turns that have only such actions. */
  readonly passes_over?: readonly {
    readonly id: string;
    readonly turn: number;
    readonly prompt: string;
    readonly actions: UndoReport["not_reverted"];
  }[];
  /** Why the undo could not be recorded, although the files were reverted. */
  readonly unsaved?: string;
}

export interface UndoneFile {
  /** A folder's path ends in a slash. */
  readonly path: string;
  /** A file that is `left` keeps its turn open for another try, and one that is `skipped` does not. */
  readonly status: "restored" | "removed" | "left" | "skipped";
  /** Git has committed the file since the turn, or could not say. */
  readonly committed?: true;
  readonly why?: string;
}

export interface SessionSummary {
  readonly id: string;
  readonly updated: string;
  readonly root?: string;
  readonly title?: string;
  readonly turns?: number;
  readonly calls?: number;
  readonly cost_usd?: number | null;
  /** Why it cannot be opened. */
  readonly error?: string;
}

export interface Trace {
  readonly id: string;
  readonly turns: readonly { readonly prompt: string; readonly started_at: string; readonly stop_reason?: string }[];
  readonly requests: readonly TracedRequest[];
  readonly tasks: readonly TracedTask[];
  /** That of the tasks is included. */
  readonly usage: Usage;
  /** The share of all prompt tokens that were read from the cache. */
  readonly cache_hit_rate: number;
  readonly calls: number;
  readonly calls_per_reply: number | null;
  /** The sum of the calls' own times, and how long any call at all was running. */
  readonly one_by_one_ms: number;
  readonly running_ms: number;
  readonly saved_ms: number;
}

/** The times of a task and of its requests count from the start of its parent's turn. */
export interface TracedTask {
  /** Counted from 1 over the whole conversation. */
  readonly number: number;
  readonly id: string;
  /** The number of the parent's request, and the id of the call in its reply, that started the task. */
  readonly request: number;
  readonly call: string;
  readonly title: string;
  readonly status: TaskEnding["status"];
  readonly start_ms: number;
  readonly ms: number;
  readonly usage: Usage;
  readonly requests: readonly TracedRequest[];
}

/** Times are in milliseconds from the start of the turn. */
export interface TracedRequest {
  readonly number: number;
  readonly turn: number;
  readonly model: string;
  readonly purpose: "reply" | "summary";
  readonly start_ms: number;
  readonly ms: number;
  readonly attempts: number;
  readonly stop_reason?: string;
  readonly usage: Usage;
  readonly calls: readonly TracedCall[];
}

export interface TracedCall {
  readonly number: number;
  readonly id: string;
  readonly parent?: string;
  readonly name: string;
  readonly summary: string;
  readonly input: unknown;
  readonly sandboxed?: true;
  readonly rehearsal?: true;
  readonly status: Ending["status"] | "possibly_run" | "not_executed";
  readonly result?: string;
  readonly start_ms: number;
  readonly ms: number;
  /** From when the model had written it until it began: for order, consent or a slot. */
  readonly wait_ms: number;
  /** The number of the last call that it waited for. */
  readonly after?: number;
  /** On the chain of calls that decided when the batch ended. */
  readonly critical: boolean;
}
