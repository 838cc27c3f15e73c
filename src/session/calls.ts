import type { CallId, CallInfo } from "../contract/call.ts";
import type { JournalEntry } from "./format.ts";

/** All that a journal says of one call. */
export interface Recorded {
  readonly call: CallInfo;
  /** The numbers of its turn and its request, counted from 1. */
  readonly turn: number;
  readonly request: number;
  readonly knownAt: number;
  readonly children: Recorded[];
  startedAt?: number;
  end?: Extract<JournalEntry, { type: "result" }>;
}

/** In the order that they became known. */
export function recordedCalls(entries: readonly JournalEntry[]): Recorded[] {
  const calls: Recorded[] = [];
  const byId = new Map<CallId, Recorded>();
  let [turn, request] = [0, 0];
  for (const entry of entries) {
    if (entry.type === "turn") turn++;
    else if (entry.type === "request" || entry.type === "side_request") request++;
    else if (entry.type === "call") {
      const recorded: Recorded = { call: entry.call, turn, request, knownAt: entry.at, children: [] };
      calls.push(recorded);
      byId.set(entry.call.id, recorded);
      if (entry.call.parent) byId.get(entry.call.parent)?.children.push(recorded);
    } else if (entry.type === "intent" || entry.type === "result") {
      const recorded = byId.get(entry.id);
      if (recorded && entry.type === "intent") recorded.startedAt = entry.at;
      else if (recorded && entry.type === "result") recorded.end = entry;
    }
  }
  return calls;
}
