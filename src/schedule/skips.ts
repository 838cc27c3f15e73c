import type { CallId } from "../contract/call.ts";
import type { Place } from "./order.ts";

/** The call that first went wrong. A call that is skipped passes on the cause of its own skip. */
export interface Cause {
  readonly id: CallId;
  readonly rank: number;
  readonly toolset?: string;
  /** Names the call and says what became of it, for the results of the calls that it holds back. */
  readonly text: string;
}

/** The skip rule, for one batch: a call is skipped when an earlier call that it depends on did not succeed. */
export class Skips {
  readonly #spoilt = new Map<string, { rank: number; group?: string; cause: Cause }>();

  spoil({ claims, rank }: Place, cause: Cause): void {
    for (const mark of claims.spoils) {
      const known = this.#spoilt.get(mark);
      const isEarlier =
        !known || cause.rank < known.cause.rank || (cause.rank === known.cause.rank && rank < known.rank);
      if (isEarlier) this.#spoilt.set(mark, { rank, group: claims.group, cause });
    }
  }

  /** Final once every earlier call that it conflicts with has ended. */
  causeFor({ claims, rank }: Place): Cause | undefined {
    if (this.#spoilt.size === 0) return undefined;
    let first: Cause | undefined;
    for (const mark of claims.skippedBy) {
      const known = this.#spoilt.get(mark);
      if (!known || known.rank >= rank || (known.group !== undefined && known.group === claims.group)) continue;
      if (!first || known.cause.rank < first.rank) first = known.cause;
    }
    return first;
  }
}
