import type { Usage } from "../contract/usage.ts";
import { formatCost, formatCount } from "../view/format.ts";
import { visibleLine } from "../view/visible.ts";
import type { Ledger } from "./ledger.ts";
import type { Row } from "./rows.ts";

/** Printed as it is by `--output json`, so its names are part of the interface. */
export interface MapSummary {
  readonly out: string;
  /** Of this shard, whatever `--limit` is. */
  readonly rows: number;
  readonly done: number;
  readonly failed: number;
  readonly remaining: number;
  /** Those of `done` that earlier runs had finished. */
  readonly done_earlier: number;
  /** Over all runs. */
  readonly usage: Usage;
  /** For all the rows, going by those that have ended. Null when none remain, or nothing is known. */
  readonly projected_cost_usd: number | null;
  readonly open_batches: readonly string[];
}

export function summaryOf(out: string, rows: readonly Row[], ledger: Ledger, doneEarlier: number): MapSummary {
  const states = rows.flatMap(({ key }) => ledger.rows.get(key) ?? []);
  const done = states.filter(({ status }) => status === "done").length;
  const failed = states.filter(({ status }) => status === "failed").length;
  const remaining = rows.length - done - failed;
  // A row that failed for free would make the rest look cheap.
  const costs = states.flatMap(({ status, usage }) => (status && usage.cost_usd ? usage.cost_usd : []));
  const mean = costs.reduce((sum, cost) => sum + cost, 0) / costs.length;
  return {
    out,
    rows: rows.length,
    done,
    failed,
    remaining,
    done_earlier: doneEarlier,
    usage: ledger.usage,
    projected_cost_usd: remaining > 0 && costs.length > 0 ? mean * rows.length : null,
    open_batches: [...ledger.batches.values()].flatMap(({ id }) => id ?? []),
  };
}

export function summaryText(summary: MapSummary): string {
  const { out, rows, done, failed, remaining, done_earlier, usage, projected_cost_usd, open_batches } = summary;
  const number = (count: number): string => count.toLocaleString("en-US");
  const counts = [
    `${number(done)} of ${formatCount(rows, "row")} done${done_earlier > 0 ? ` (${number(done_earlier)} earlier)` : ""}`,
    failed > 0 && `${number(failed)} failed`,
    remaining > 0 && `${number(remaining)} to go`,
  ];
  const lines = [
    `${counts.filter(Boolean).join(", ")}, in ${out}. Cost: ${formatCost(usage.cost_usd)}.`,
    projected_cost_usd !== null &&
      `Projected total for all ${formatCount(rows, "row")}: about ${formatCost(projected_cost_usd)}.`,
    open_batches.length > 0 && `Not yet collected from the API: ${open_batches.join(", ")}. The next run reattaches.`,
  ];
  return lines.flatMap((line) => (line ? visibleLine(line) : [])).join("\n");
}
