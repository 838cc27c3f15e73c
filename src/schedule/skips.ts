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

interface Blocker<Member> {
  readonly rank: number;
  readonly group?: string;
  readonly cause: SkipCause;
  readonly affects?: (later: Member) => boolean;
}

/** The skip rule, for one runner: a call is skipped when an earlier call that it depends on did not succeed. */
export class Skips<Member extends { locks: Locks }> {
  /** By lock key, and then by group or by cause: the earliest call that blocks the key. */
  readonly #blocked = new Map<string, Map<string, Blocker<Member>>>();
  /** For each cause that has been forgiven, the rank of the last call that it can hold back. */
  readonly #forgiven = new Map<CallId, number>();
  #earliestOpen = 0;

  /** With `affects`, the call succeeded, but holds back those of its dependents that it accepts, and is never forgiven. */
  noteFailure({ member, rank }: QueueEntry<Member>, cause: SkipCause, affects?: (later: Member) => boolean): void {
    const { group, blocksOnFailure } = member.locks;
    const name = affects ? `partly ${rank}` : (group ?? cause.id);
    for (const key of blocksOnFailure) {
      const blockers = this.#blocked.get(key) ?? new Map<string, Blocker<Member>>();
      const known = blockers.get(name);
      const isEarlier = !known || (cause.rank - known.cause.rank || rank - known.rank) < 0;
      if (isEarlier) this.#blocked.set(key, blockers.set(name, { rank, group, cause, affects }));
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
  causeFor({ member, rank }: QueueEntry<Member>): SkipCause | undefined {
    let first: SkipCause | undefined;
    for (const key of member.locks.skippedBy) {
      const blockers = this.#blocked.get(key);
      for (const [name, { rank: blockerRank, group, cause, affects }] of blockers ?? []) {
        const lastRank = affects ? Infinity : (this.#forgiven.get(cause.id) ?? Infinity);
        if (lastRank < this.#earliestOpen) blockers?.delete(name);
        if (blockerRank >= rank || lastRank < rank) continue;
        if (group !== undefined && group === member.locks.group) continue;
        if ((!first || cause.rank < first.rank) && (!affects || affects(member))) first = cause;
      }
    }
    return first;
  }
}
