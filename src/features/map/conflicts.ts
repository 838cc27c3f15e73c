import { formatCount } from "../../terminal/text/format.ts";
import type { MapState, RowState } from "./map-state.ts";
import type { Row } from "./rows.ts";
import type { Fingerprint } from "./state-records.ts";

/** A difference between this run and the earlier ones that would mix unlike results, or drop some. */
export interface Conflict {
  readonly what: string;
  /** The finished rows would still be answers to their prompts, so the user may choose to keep them. */
  readonly mayKeep: boolean;
  /** Advice that replaces the usual options, where those would repeat actions. */
  readonly remedy?: string;
}

export function findConflict(
  state: MapState,
  fingerprint: Fingerprint,
  rows: readonly Row[],
  isInOtherShard: (key: string) => boolean,
): Conflict | undefined {
  const old = state.fingerprint;
  if (!old || ![...state.rows.values()].some(isWorthKeeping)) return undefined;
  if (old.template !== fingerprint.template) return { what: "the template has changed", mayKeep: false };
  if (old.schema !== fingerprint.schema) return { what: "the schema has changed", mayKeep: false };
  if (old.shard !== fingerprint.shard)
    return { what: `it holds shard ${old.shard}, and this is ${fingerprint.shard}`, mayKeep: false };

  const missing = goneFrom(state, rows).filter((key) => isWorthKeeping(state.rows.get(key)));
  const moved = missing.filter(isInOtherShard);
  const gone = missing.filter((key) => !isInOtherShard(key) && !state.rows.get(key)?.isGone);
  const shifted = `${listed(state, moved)} moved to another shard, since rows were inserted, removed or sorted`;
  // The rows that moved into this shard may have acted in their old one, and this state file cannot show that.
  if (moved.length > 0 && (!["", "--web"].includes(old.tools) || moved.some((key) => state.rows.get(key)?.acted))) {
    const remedy =
      "Their actions would run again there. Put the rows back in their places, and add new ones at the end. --restart would repeat every action.";
    return { what: shifted, mayKeep: false, remedy };
  }
  const changes = [
    old.model !== fingerprint.model && `the model has changed from ${old.model}`,
    old.system !== fingerprint.system && "--system has changed",
    old.tools !== fingerprint.tools && `the tools have changed from ${old.tools || "none"}`,
    gone.length > 0 && `the input has changed: ${listed(state, gone)} edited or removed`,
    moved.length > 0 && `${shifted}, and would be paid for again there`,
  ].filter(Boolean);
  return changes.length > 0 ? { what: changes.join("; "), mayKeep: true } : undefined;
}

/** The keys that the job's state knows and the input no longer has. */
export function goneFrom(state: MapState, rows: readonly Row[]): string[] {
  const present = new Set(rows.map(({ key }) => key));
  return [...state.rows.keys()].filter((key) => !present.has(key));
}

function listed(state: MapState, keys: readonly string[]): string {
  const numbers = keys.flatMap((key) => state.endOf(key)?.row ?? []).sort((a, b) => a - b);
  const which = numbers.length > 0 ? ` (row ${numbers.slice(0, 5).join(", ")}${keys.length > 5 ? ", …" : ""})` : "";
  return `${formatCount(keys.length, "row")} already run${which}`;
}

function isWorthKeeping(row: RowState | undefined): boolean {
  return Boolean(row && (row.status === "done" || row.acted || row.waiting || row.result));
}
