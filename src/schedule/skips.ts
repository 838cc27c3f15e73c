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

interface Blocker {
  readonly rank: number;
  readonly group?: string;
  readonly cause: SkipCause;
}

/** The skip rule, for one runner: a call is skipped when an earlier call that it depends on did not succeed. */
export class Skips<Member extends { locks: Locks }> {
  /** By lock key, and then by group or by cause: the earliest call that blocks the key. */
  readonly #blocked = new Map<string, Map<string, Blocker>>();
  readonly #partial: { skips: Skips<Member>; affects: (later: Member) => boolean }[] = [];
  /** For each cause that has been forgiven, the rank of the last call that it can hold back. */
  readonly #forgiven = new Map<CallId, number>();
  #earliestOpen = 0;

  /** Notes a call that succeeded, but holds back those of its dependents that `affects` accepts. */
  notePartialFailure(entry: QueueEntry<Member>, cause: SkipCause, affects: (later: Member) => boolean): void {
    const skips = new Skips<Member>();
    skips.noteFailure(entry, cause);
    this.#partial.push({ skips, affects });
  }

  noteFailure({ member: { locks }, rank }: QueueEntry<Member>, cause: SkipCause): void {
    const { group } = locks;
    for (const key of locks.blocksOnFailure) {
      const blockers = this.#blocked.get(key) ?? new Map<string, Blocker>();
      const known = blockers.get(group ?? cause.id);
      const isEarlier = !known || (cause.rank - known.cause.rank || rank - known.rank) < 0;
      if (isEarlier) this.#blocked.set(key, blockers.set(group ?? cause.id, { rank, group, cause }));
    }
  }

  /** These causes hold back no call whose rank is above `lastRank`. */
  forgive(causes: readonly CallId[], lastRank: number): void {
    for (const id of causes) if (!this.#forgiven.has(id)) this.#forgiven.set(id, lastRank);
  }

  /** Says that every call below this rank has ended, so that forgiven causes need not be looked at for ever. */
  forgetBefore(rank: number): void {
    this.#earliestOpen = rank;
  }

  /** The answer is final once every earlier call that this one conflicts with has ended. */
  causeFor(entry: QueueEntry<Member>): SkipCause | undefined {
    const { member, rank } = entry;
    const { locks } = member;
    let first: SkipCause | undefined;
    for (const key of locks.skippedBy) {
      const blockers = this.#blocked.get(key);
      for (const [name, known] of blockers ?? []) {
        const lastRank = this.#forgiven.get(known.cause.id) ?? Infinity;
        if (lastRank < this.#earliestOpen) blockers?.delete(name);
        if (known.rank >= rank || lastRank < rank) continue;
        if (known.group !== undefined && known.group === locks.group) continue;
        if (!first || known.cause.rank < first.rank) first = known.cause;
      }
    }
    for (const { skips, affects } of this.#partial) {
      const cause = skips.causeFor(entry);
      if (cause && (!first || cause.rank < first.rank) && affects(member)) first = cause;
    }
    return first;
  }
}
