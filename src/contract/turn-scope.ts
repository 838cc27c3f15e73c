import type { JobTable } from "./background-job.ts";

/** What the batches of one user's turn have in common. */
export interface TurnScope {
  readonly interrupted: AbortSignal;
  readonly interruptedTwice: AbortSignal;
  /**
   * Returns a signal that aborts once a message of the user's is waiting to be sent. That message may forbid what the
   * model is about to do, so no action starts meanwhile. Tasks and programs share this with their conversation.
   */
  readonly messageQueued?: () => AbortSignal;
  /** Failures so far by tool name, for `max_failures`. */
  readonly failures: Map<string, number>;
  /** The reasons that hooks have given for ending the turn. Tasks share this list with their parent. */
  readonly hookStops?: string[];
  /** The conversation's background jobs. A batch that belongs to no conversation cannot start any. */
  readonly jobs?: JobTable;
}
