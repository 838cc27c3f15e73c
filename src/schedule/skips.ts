import type { CallId } from "../contract/call.ts";
import type { Locks } from "./locks.ts";
import type { QueueEntry } from "./order.ts";

/** The call that first went wrong. A call that is skipped passes on the cause of its own skip. */
export interface SkipCause {
  readonly id: CallId;
  readonly rank: number;
  readonly toolset?: string;
  /** Names the call and says what became of it, for the results of the calls that are skipped. */
  readonly text: string;
}

/** The skip rule, for one batch: a call is skipped when an earlier call that it depends on did not succeed. */
export class Skips {
  /** By lock key: the call that blocks it. Of several, it is the one with the earliest cause. */
  readonly #blocked = new Map<string, { rank: number; group?: string; cause: SkipCause }>();

  noteFailure({ member: { locks }, rank }: QueueEntry<{ locks: Locks }>, cause: SkipCause): void {
    for (const key of locks.blocksOnFailure) {
      const known = this.#blocked.get(key);
      const isEarlier = !known || (cause.rank - known.cause.rank || rank - known.rank) < 0;
      if (isEarlier) this.#blocked.set(key, { rank, group: locks.group, cause });
    }
  }

  /** The answer is final once every earlier call that this one conflicts with has ended. */
  causeFor({ member: { locks }, rank }: QueueEntry<{ locks: Locks }>): SkipCause | undefined {
    let first: SkipCause | undefined;
    for (const key of locks.skippedBy) {
      const known = this.#blocked.get(key);
      if (!known || known.rank >= rank || (known.group !== undefined && known.group === locks.group)) continue;
      if (!first || known.cause.rank < first.rank) first = known.cause;
    }
    return first;
  }
}
