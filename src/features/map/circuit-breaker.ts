import { messageOf, UsageError } from "../../contract/errors.ts";
import { AccessError, UnreachableError } from "../../model/failures.ts";

const MAX_IN_A_ROW = 50;

/** A circuit breaker. It stops the job when an error would fail every remaining row, and not just one. */
export class CircuitBreaker {
  #hasReplies = false;
  #failures = 0;

  noteReply(): void {
    this.#hasReplies = true;
    this.#failures = 0;
  }

  /** Returns the reason to stop the job, if there is one. `isExempt` failures do not count towards the limit. */
  reasonToStop(error: unknown, isExempt: boolean): Error | undefined {
    if (error instanceof UsageError || error instanceof AccessError) return error;
    if (error instanceof UnreachableError && !this.#hasReplies) return error;
    if (isExempt || ++this.#failures < MAX_IN_A_ROW) return undefined;
    return new Error(`Stopped, since ${MAX_IN_A_ROW} rows failed one after another. ${messageOf(error)}`);
  }
}
