import type { LockKeys } from "./locks.ts";

/** What a queue needs to know of a call. */
export interface Queued {
  readonly locks: LockKeys;
  readonly hasStarted?: boolean;
  /** Resolves the call's paths again, and returns whether that has changed its locks. */
  recheck?(): boolean;
}

export interface QueueEntry<Member extends Queued = Queued> {
  readonly member: Member;
  /** An entry that joined later has a higher rank. */
  readonly rank: number;
  /** Its place in the list of each key that it holds. */
  held: Link<Member>[];
  /** For each key that the call waits for, the latest call that held the key before it. */
  ahead: Link<Member>[];
  readonly onLeave: (() => void)[];
}

/** The holders of one key form a list, from the latest to the earliest. */
interface Link<Member extends Queued> {
  /** Undefined once the call has left, so that a queue that never empties does not keep all its calls in memory. */
  entry: QueueEntry<Member> | undefined;
  readonly group: string | undefined;
  previous: Link<Member> | undefined;
  /** The latest holder before this one that is not of its group. */
  readonly beforeGroup: Link<Member> | undefined;
}

/** Ranks count up across all queues, so that slots can compare the calls of different batches. */
let nextRank = 0;

/**
 * A queue in which each call waits for the earlier calls that it conflicts with. A call costs time in proportion to
 * its keys, however many calls it conflicts with.
 */
export class Order<Member extends Queued = Queued> {
  readonly #entries = new Set<QueueEntry<Member>>();
  readonly #latest = new Map<string, Link<Member>>();

  join(member: Member): QueueEntry<Member> {
    const entry = { member, rank: nextRank++, held: [], ahead: [], onLeave: [] };
    this.#entries.add(entry);
    this.#link(entry);
    return entry;
  }

  /** Some of the earlier conflicting calls that are still in the queue, the latest first. Empty only if none is. */
  blockers(entry: QueueEntry<Member>): QueueEntry<Member>[] {
    entry.ahead = entry.ahead.flatMap((link) => firstInQueue(link) ?? []);
    return [...new Set(entry.ahead.flatMap((link) => link.entry ?? []))].sort((a, b) => b.rank - a.rank);
  }

  /** Resolves when this entry leaves, or when the queue is rebuilt. The caller then asks for its blockers again. */
  after(entry: QueueEntry<Member>): Promise<void> {
    return new Promise((resolve) => entry.onLeave.push(resolve));
  }

  /** Resolves when no earlier conflicting call is left in the queue. */
  async waitForTurn(entry: QueueEntry<Member>): Promise<void> {
    for (let [blocker] = this.blockers(entry); blocker; [blocker] = this.blockers(entry)) await this.after(blocker);
  }

  leave(entry: QueueEntry<Member>, { hasRun = false } = {}): void {
    const { holds, isBarrier } = entry.member.locks;
    for (const link of entry.held.splice(0)) link.entry = undefined;
    entry.ahead = [];
    this.#entries.delete(entry);
    for (const key of holds) if (!firstInQueue(this.#latest.get(key))) this.#latest.delete(key);
    if (hasRun && isBarrier) this.refresh(this.#upToNextBarrier());
    wake(entry);
  }

  /** Resolves these calls' paths again. If any now leads elsewhere, it rebuilds the queue and returns true. */
  refresh(entries: Iterable<QueueEntry<Member>>): boolean {
    const moved = [...entries].filter(({ member }) => member.recheck?.());
    if (moved.length === 0) return false;
    this.#latest.clear();
    // A call that has started cannot wait any more, so it goes ahead of the rest.
    for (const entry of this.#entries) if (entry.member.hasStarted) this.#link(entry);
    for (const entry of this.#entries) if (!entry.member.hasStarted) this.#link(entry);
    for (const entry of this.#entries) wake(entry);
    return true;
  }

  *#upToNextBarrier(): Generator<QueueEntry<Member>> {
    for (const entry of this.#entries) {
      yield entry;
      if (entry.member.locks.isBarrier) return;
    }
  }

  #link(entry: QueueEntry<Member>): void {
    const { holds, waitsFor, group } = entry.member.locks;
    const outsideGroup = (link: Link<Member> | undefined): Link<Member> | undefined =>
      group !== undefined && link?.group === group ? link.beforeGroup : link;
    entry.ahead = waitsFor.flatMap((key) => outsideGroup(this.#latest.get(key)) ?? []);
    entry.held = holds.map((key) => {
      const previous = this.#latest.get(key);
      const link = { entry, group, previous, beforeGroup: outsideGroup(previous) };
      this.#latest.set(key, link);
      return link;
    });
  }
}

/** Finds the first link whose call has not left. The links on the way are pointed at it, to keep later searches short. */
function firstInQueue<Member extends Queued>(start: Link<Member> | undefined): Link<Member> | undefined {
  let found = start;
  while (found && !found.entry) found = found.previous;
  for (let link = start; link && link !== found; ) {
    const next: Link<Member> | undefined = link.previous;
    link.previous = found;
    link = next;
  }
  return found;
}

function wake({ onLeave }: QueueEntry): void {
  for (const resolve of onLeave.splice(0)) resolve();
}
