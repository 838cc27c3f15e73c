import type { CallId } from "../contract/call.ts";
import type { Claims } from "./claims.ts";

/** A call's place in the order. */
export interface Place {
  readonly id: CallId;
  readonly rank: number;
  claims: Claims;
  /** Gives new claims if the call's paths now name other things, and otherwise nothing. */
  readonly recheck: () => Claims | undefined;
  state: "waiting" | "started" | "left";
  /** For each mark that it waits for, the latest call to hold that mark before it. */
  ahead: Link[];
  onLeave: (() => void)[];
}

/** The holders of one mark form a list that runs backwards in time. */
interface Link {
  readonly place: Place;
  previous: Link | undefined;
  /** The latest holder before this one that is not of its group. */
  readonly beforeGroup: Link | undefined;
}

/** Ranks count up across all queues, so that slots can compare the calls of different batches. */
let nextRank = 0;

/** Who waits for whom. A call costs time in proportion to its marks, however many calls it conflicts with. */
export class Order {
  readonly #places = new Set<Place>();
  readonly #latest = new Map<string, Link>();

  join(id: CallId, claims: Claims, recheck: Place["recheck"]): Place {
    const place: Place = { id, rank: nextRank++, claims, recheck, state: "waiting", ahead: [], onLeave: [] };
    this.#places.add(place);
    this.#link(place);
    return place;
  }

  /** Some of the earlier conflicting calls that have not ended, the latest first. Empty only if there is none. */
  blockers(place: Place): Place[] {
    place.ahead = place.ahead.flatMap((link) => unended(link) ?? []);
    return [...new Set(place.ahead.map((link) => link.place))].sort((a, b) => b.rank - a.rank);
  }

  /** Resolves when the call has ended, or when the order has changed and is worth a new look. */
  after(place: Place): Promise<void> {
    return new Promise((resolve) => place.onLeave.push(resolve));
  }

  /** The last check before a call runs. False means that its paths have moved, and it must be judged again. */
  start(place: Place): boolean {
    if (this.refresh([place]) || this.blockers(place).length > 0) return false;
    place.state = "started";
    return true;
  }

  leave(place: Place): void {
    const mayHaveMovedPaths = place.state === "started" && place.claims.barrier;
    place.state = "left";
    place.ahead = [];
    this.#places.delete(place);
    for (const mark of place.claims.holds) {
      if (!unended(this.#latest.get(mark))) this.#latest.delete(mark);
    }
    if (mayHaveMovedPaths) this.refresh(this.#upToNextBarrier());
    wake(place);
  }

  /** Resolves these calls' paths again. If any has moved, all are put in order anew. */
  refresh(places: Iterable<Place>): boolean {
    let moved = false;
    for (const place of places) {
      const claims = place.state === "waiting" ? place.recheck() : undefined;
      if (!claims) continue;
      place.claims = claims;
      moved = true;
    }
    if (!moved) return false;
    this.#latest.clear();
    // What has started cannot wait any more, so it goes ahead of the rest.
    for (const place of this.#places) if (place.state === "started") this.#link(place);
    for (const place of this.#places) if (place.state === "waiting") this.#link(place);
    for (const place of this.#places) wake(place);
    return true;
  }

  *#upToNextBarrier(): Generator<Place> {
    for (const place of this.#places) {
      yield place;
      if (place.claims.barrier) return;
    }
  }

  #link(place: Place): void {
    place.ahead = [];
    const { holds, waitsFor, group } = place.claims;
    const outsideGroup = (link: Link | undefined): Link | undefined =>
      group !== undefined && link?.place.claims.group === group ? link.beforeGroup : link;
    for (const mark of waitsFor) {
      const link = outsideGroup(this.#latest.get(mark));
      if (link) place.ahead.push(link);
    }
    for (const mark of holds) {
      const previous = this.#latest.get(mark);
      this.#latest.set(mark, { place, previous, beforeGroup: outsideGroup(previous) });
    }
  }
}

/** The first link, from this one back, whose call has not ended. Those passed over are cut short for next time. */
function unended(start: Link | undefined): Link | undefined {
  let found = start;
  while (found?.place.state === "left") found = found.previous;
  for (let link = start; link && link !== found; ) {
    const next: Link | undefined = link.previous;
    link.previous = found;
    link = next;
  }
  return found;
}

function wake(place: Place): void {
  for (const resolve of place.onLeave.splice(0)) resolve();
}
