import type { CallId } from "../contract/call.ts";
import type { Place } from "./order.ts";

/** The call that first went wrong. A call that is skipped passes on the cause of its own skip. */
export interface Cause {
  readonly id: CallId;
  readonly rank: number;
  readonly name: string;
  readonly toolset?: string;
  readonly how: "failed" | "was denied" | "was not executed";
}

/** The skip rule, for one batch: an action is skipped when an earlier action that it conflicts with did not succeed. */
export class Skips {
  readonly #spoilt = new Map<string, { rank: number; cause: Cause }>();

  spoil({ claims, rank }: Place, cause: Cause): void {
    for (const mark of claims.spoils) {
      const known = this.#spoilt.get(mark);
      if (!known || cause.rank < known.cause.rank) this.#spoilt.set(mark, { rank, cause });
    }
  }

  /** Final once every earlier call that it conflicts with has ended. */
  causeFor({ claims, rank }: Place): Cause | undefined {
    if (this.#spoilt.size === 0) return undefined;
    let first: Cause | undefined;
    for (const mark of claims.skippedBy) {
      const known = this.#spoilt.get(mark);
      if (known && known.rank < rank && (!first || known.cause.rank < first.rank)) first = known.cause;
    }
    return first;
  }
}
