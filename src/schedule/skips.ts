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
export class Skips<Member extends { locks: Locks }> {
  /** By lock key: the call that blocks it. Of several, it is the one with the earliest cause. */
  readonly #blocked = new Map<string, { rank: number; group?: string; cause: SkipCause }>();
  readonly #partial: { skips: Skips<Member>; affects: (later: Member) => boolean }[] = [];

  /** Notes a call that succeeded, but holds back those of its dependents that `affects` accepts. */
  notePartialFailure(entry: QueueEntry<Member>, cause: SkipCause, affects: (later: Member) => boolean): void {
    const skips = new Skips<Member>();
    skips.noteFailure(entry, cause);
    this.#partial.push({ skips, affects });
  }

  noteFailure({ member: { locks }, rank }: QueueEntry<Member>, cause: SkipCause): void {
    for (const key of locks.blocksOnFailure) {
      const known = this.#blocked.get(key);
      const isEarlier = !known || (cause.rank - known.cause.rank || rank - known.rank) < 0;
      if (isEarlier) this.#blocked.set(key, { rank, group: locks.group, cause });
    }
  }

  /** The answer is final once every earlier call that this one conflicts with has ended. */
  causeFor(entry: QueueEntry<Member>): SkipCause | undefined {
    const { member, rank } = entry;
    const { locks } = member;
    let first: SkipCause | undefined;
    for (const key of locks.skippedBy) {
      const known = this.#blocked.get(key);
      if (!known || known.rank >= rank || (known.group !== undefined && known.group === locks.group)) continue;
      if (!first || known.cause.rank < first.rank) first = known.cause;
    }
    for (const { skips, affects } of this.#partial) {
      const cause = skips.causeFor(entry);
      if (cause && (!first || cause.rank < first.rank) && affects(member)) first = cause;
    }
    return first;
  }
}
