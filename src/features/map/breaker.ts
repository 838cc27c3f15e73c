import { messageOf, UsageError } from "../../contract/errors.ts";
import { AccessError, UnreachableError } from "../../model/failures.ts";

const MAX_IN_A_ROW = 50;

/** Tells a fault of one row from a fault that would fail every row that is left. */
export class Breaker {
  #hasReplies = false;
  #failures = 0;

  noteReply(): void {
    this.#hasReplies = true;
    this.#failures = 0;
  }

  /** The reason to stop the job, if this error is one. A row that has failed before proves nothing by failing again. */
  judge(error: unknown, isSuspect: boolean): Error | undefined {
    if (error instanceof UsageError || error instanceof AccessError) return error;
    if (error instanceof UnreachableError && !this.#hasReplies) return error;
    if (isSuspect || ++this.#failures < MAX_IN_A_ROW) return undefined;
    return new Error(`Stopped, since ${MAX_IN_A_ROW} rows failed one after another. ${messageOf(error)}`);
  }
}
