import { addToGroup } from "../../../contract/group-by.ts";
import { type Entry, isCall, isResult, type Part, type Turn } from "./entries.ts";

/** A block, and where it stands. */
export interface Site {
  readonly part: Part;
  readonly entry: Entry;
  readonly turn: number;
}

export interface Matched extends Site {
  result?: Site;
  /** Further results with its id. */
  readonly doubles: Site[];
  /** The later results that an async tool may send while its status is `running`. */
  readonly updates: Site[];
}

/** Finds each result's call, however far it has strayed. Ids may repeat, so the nearest unanswered call wins. */
export function matchResults(turns: readonly Turn[]): { calls: Matched[]; orphans: Site[] } {
  const calls: Matched[] = [];
  const latest = new Map<unknown, Matched>();
  const waiting = new Map<unknown, Matched[]>();
  const early: Site[] = [];
  for (const [turn, entries] of turns.entries()) {
    const sites = entries.flatMap((entry) => entry.parts.map((part): Site => ({ part, entry, turn })));
    const made = sites
      .filter(({ part, entry }) => isCall(part) && entry.role === "assistant")
      .map((site): Matched => ({ ...site, doubles: [], updates: [] }));
    for (const call of made) calls.push(call);
    // Backwards, so that the first call of this turn is on top of its stack.
    for (const call of made.toReversed()) addToGroup(waiting, call.part.fields.id, call);
    for (const site of sites.filter(({ part }) => isResult(part))) {
      const id = site.part.fields.tool_use_id;
      const [call, answered] = [waiting.get(id)?.pop(), latest.get(id)];
      if (call) {
        call.result = site;
        latest.set(id, call);
      } else if (!answered) early.push(site);
      else if (isRunning(answered) && site.entry.role === "user" && turn > answered.turn + 1)
        answered.updates.push(site);
      else answered.doubles.push(site);
    }
  }
  const orphans: Site[] = [];
  for (const site of early) {
    const id = site.part.fields.tool_use_id;
    const call = waiting.get(id)?.pop();
    if (call) {
      call.result = site;
      latest.set(id, call);
    } else (latest.get(id)?.doubles ?? orphans).push(site);
  }
  return { calls, orphans };
}

const isRunning = ({ result, updates }: Matched): boolean =>
  (updates.at(-1) ?? result)?.part.fields.status === "running";
