import { messageOf } from "../contract/errors.ts";
import type { SessionSummary } from "../contract/reports.ts";
import { keepStart } from "../contract/text.ts";
import { History } from "../loop/history.ts";
import { type Listed, readStored } from "./store.ts";
import { promptIn } from "./trace.ts";

/** A conversation that cannot be read is listed all the same, with the reason. */
export function summaryOf(stored: Listed): SessionSummary {
  const known = { id: stored.id, updated: new Date(stored.updated).toISOString() };
  try {
    const { header, entries } = readStored(stored, { keepsText: false });
    const first = entries.find((entry) => entry.type === "message");
    const { calls, usage } = new History(undefined, entries).totals;
    const turns = entries.filter(({ type }) => type === "turn").length;
    const title = header?.map === undefined ? first && promptIn(first) : `map --out ${header.map}`;
    return {
      ...known,
      root: header?.root,
      title: title && keepStart(title, 200),
      turns,
      calls,
      cost_usd: usage.cost_usd,
    };
  } catch (error) {
    return { ...known, error: messageOf(error) };
  }
}
