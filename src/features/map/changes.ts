import { formatCount } from "../../terminal/text/format.ts";
import type { Ledger, RowState } from "./ledger.ts";
import type { Row } from "./rows.ts";
import type { Recipe } from "./state-records.ts";

/** A difference between this run and the earlier ones that would mix unlike results, or drop some. */
export interface Change {
  readonly what: string;
  /** The finished rows would still be answers to their prompts, so the user may choose to keep them. */
  readonly mayKeep: boolean;
  /** Advice that replaces the usual options, where those would repeat actions. */
  readonly remedy?: string;
}

export function changeSince(
  ledger: Ledger,
  recipe: Recipe,
  rows: readonly Row[],
  isInOtherShard: (key: string) => boolean,
): Change | undefined {
  const old = ledger.recipe;
  if (!old || ![...ledger.rows.values()].some(isWorthKeeping)) return undefined;
  if (old.template !== recipe.template) return { what: "the template has changed", mayKeep: false };
  if (old.schema !== recipe.schema) return { what: "the schema has changed", mayKeep: false };
  if (old.shard !== recipe.shard)
    return { what: `it holds shard ${old.shard}, and this is ${recipe.shard}`, mayKeep: false };

  const missing = goneFrom(ledger, rows).filter((key) => isWorthKeeping(ledger.rows.get(key)));
  const moved = missing.filter(isInOtherShard);
  const gone = missing.filter((key) => !isInOtherShard(key) && !ledger.rows.get(key)?.isGone);
  const shifted = `${listed(ledger, moved)} moved to another shard, since rows were inserted, removed or sorted`;
  // The rows that moved into this shard may have acted in their old one, and this state file cannot show that.
  if (moved.length > 0 && (!["", "--web"].includes(old.tools) || moved.some((key) => ledger.rows.get(key)?.acted))) {
    const remedy =
      "Their actions would run again there. Put the rows back in their places, and add new ones at the end. --restart would repeat every action.";
    return { what: shifted, mayKeep: false, remedy };
  }
  const changes = [
    old.model !== recipe.model && `the model has changed from ${old.model}`,
    old.system !== recipe.system && "--system has changed",
    old.tools !== recipe.tools && `the tools have changed from ${old.tools || "none"}`,
    gone.length > 0 && `the input has changed: ${listed(ledger, gone)} edited or removed`,
    moved.length > 0 && `${shifted}, and would be paid for again there`,
  ].filter(Boolean);
  return changes.length > 0 ? { what: changes.join("; "), mayKeep: true } : undefined;
}

/** The keys that the ledger knows and the input no longer has. */
export function goneFrom(ledger: Ledger, rows: readonly Row[]): string[] {
  const present = new Set(rows.map(({ key }) => key));
  return [...ledger.rows.keys()].filter((key) => !present.has(key));
}

function listed(ledger: Ledger, keys: readonly string[]): string {
  const numbers = keys.flatMap((key) => ledger.endOf(key)?.row ?? []).sort((a, b) => a - b);
  const which = numbers.length > 0 ? ` (row ${numbers.slice(0, 5).join(", ")}${keys.length > 5 ? ", …" : ""})` : "";
  return `${formatCount(keys.length, "row")} already run${which}`;
}

function isWorthKeeping(row: RowState | undefined): boolean {
  return Boolean(row && (row.status === "done" || row.acted || row.waiting || row.result));
}
