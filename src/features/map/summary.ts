import { formatCost, promptTokens, type Usage } from "../../contract/usage.ts";
import { formatCount } from "../../terminal/text/format.ts";
import { visibleLine } from "../../terminal/text/visible.ts";
import type { MapState } from "./map-state.ts";
import type { MapPlan } from "./plan.ts";
import { promptOf } from "./rows.ts";

/** If the other rows are this many times as long as the finished ones, a higher projection is shown too. */
const MUCH_LONGER = 1.5;
const CHARACTERS_PER_TOKEN = 4;

/** `--output json` prints this object, so its field names are part of the interface. */
export interface MapSummary {
  readonly out: string;
  /** The number of rows in this shard, regardless of `--limit`. */
  readonly rows: number;
  readonly done: number;
  readonly failed: number;
  readonly remaining: number;
  /** How many of the `done` rows were finished by earlier runs. */
  readonly done_earlier: number;
  /** The total of this run and all earlier ones. */
  readonly usage: Usage;
  /** The cost of all rows, estimated from those that have ended. It is null if none remain or no cost is known. */
  readonly projected_cost_usd: number | null;
  /** The estimate if cost grows with the prompt's length. It is null unless the remaining rows are much longer. */
  readonly projected_cost_high_usd: number | null;
  readonly open_batches: readonly string[];
}

export function summaryOf(out: string, input: MapPlan, state: MapState, doneEarlier: number): MapSummary {
  const { rows } = input;
  const rowStates = rows.flatMap(({ key }) => state.rows.get(key) ?? []);
  const done = rowStates.filter(({ status }) => status === "done").length;
  const failed = rowStates.filter(({ status }) => status === "failed").length;
  const remaining = rows.length - done - failed;
  const [projected = null, high = null] = remaining > 0 ? projections(input, state) : [];
  return {
    out,
    rows: rows.length,
    done,
    failed,
    remaining,
    done_earlier: doneEarlier,
    usage: state.usage,
    projected_cost_usd: projected,
    projected_cost_high_usd: high,
    open_batches: [...state.batches.values()].flatMap(({ id }) => id ?? []),
  };
}

function projections({ rows, table, template }: MapPlan, state: MapState): number[] {
  const sample = { rows: 0, length: 0, tokens: 0, usd: 0 };
  let wholeLength = 0;
  for (const { key, record } of rows) {
    const { length } = promptOf(table, template, record);
    const rowState = state.rows.get(key);
    wholeLength += length;
    // A row that failed at no cost is left out, because it would make the rest look cheap.
    if (!rowState?.status || !rowState.usage.cost_usd) continue;
    sample.rows++;
    sample.length += length;
    sample.tokens += Math.max(promptTokens(rowState.usage), length / CHARACTERS_PER_TOKEN);
    sample.usd += rowState.usage.cost_usd;
  }
  if (sample.rows === 0) return [];
  const usd = (sample.usd * rows.length) / sample.rows;
  const moreTokens = (wholeLength / rows.length - sample.length / sample.rows) / CHARACTERS_PER_TOKEN;
  const growth = 1 + (moreTokens * sample.rows) / sample.tokens;
  return growth > MUCH_LONGER ? [usd, usd * growth] : [usd];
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
    summary.projected_cost_high_usd !== null &&
      `The other rows are longer than these. If their answers are too, it may reach ${formatCost(summary.projected_cost_high_usd)}.`,
    open_batches.length > 0 &&
      `Not yet collected from the API: ${open_batches.join(", ")}. Run the same command again to collect the results.`,
  ];
  return lines.flatMap((line) => (line ? visibleLine(line) : [])).join("\n");
}
