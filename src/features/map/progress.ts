// What the user is shown of a job: a line of progress while it runs, and a summary at its end.
import { sumOf } from "../../contract/collections.ts";
import type { Emit, Warn } from "../../contract/event.ts";
import { formatCost, promptTokens, type Usage } from "../../contract/usage.ts";
import { formatCount, formatDuration, formatNumber } from "../../terminal/text/format.ts";
import { isDumb, visibleLine, visibleLines } from "../../terminal/text/visible.ts";
import type { MapPlan, Row } from "./plan.ts";
import type { MapState, RowResult } from "./state.ts";

const FRAME_MS = 200;
const PLAIN_LINE_MS = 10_000;
const BAR_CELLS = 20;
/** The speed is averaged over this window, so that it adapts when a rate limit sets in. */
const RATE_MS = 60_000;
/** The output file has every failure, so stderr shows only enough of them to tell what is wrong. */
const FAILURES_SHOWN = 10;

interface ProgressStats {
  readonly total: number;
  readonly ended: number;
  readonly failed: number;
  readonly cost: number | null;
  readonly perSecond: number;
  readonly inBatches: number;
  readonly note?: string;
}

export function progressLine(stats: ProgressStats, width = Infinity): string {
  const { total, ended, failed, cost, perSecond, inBatches, note } = stats;
  const moving = perSecond > 0 && inBatches === 0;
  const words = [
    `${formatNumber(ended)}/${formatCount(total, "row")}`,
    failed > 0 && `${failed} failed`,
    moving && (perSecond >= 1 ? `${perSecond.toFixed(1)}/s` : `${(perSecond * 60).toFixed(1)}/min`),
    cost === null ? "cost unknown" : formatCost(cost),
    moving && `${formatDuration(Math.ceil((total - ended) / perSecond) * 1000)} left`,
    inBatches > 0 && `${formatCount(inBatches, "request")} in batches`,
    note,
  ];
  const text = words.filter(Boolean).join(", ");
  const cells = Math.min(BAR_CELLS, width - text.length - 1);
  const filled = Math.floor((cells * ended) / Math.max(1, total));
  return cells < 5 ? text.slice(0, width) : `${"█".repeat(filled)}${"░".repeat(cells - filled)} ${text}`;
}

/** A job's part of stderr. Progress is one line that is redrawn on a terminal, and elsewhere a line every ten seconds. */
export class ProgressBar {
  /** The rows that have failed in this run, and those of them that may have changed something. */
  failed = 0;
  uncertain = 0;
  readonly #isQuiet: boolean;
  #isLive = false;
  #timer: NodeJS.Timeout | undefined;
  #ended = 0;
  #retryUntil = 0;
  /** The lines that wait while something else has the terminal. */
  #held: string[] | undefined;

  constructor(isQuiet = false) {
    this.#isQuiet = isQuiet;
  }

  start(state: MapState, total: number, endedEarlier: number): void {
    if (this.#isQuiet) return;
    this.#isLive = process.stderr.isTTY && !isDumb();
    this.#ended = endedEarlier;
    const samples = [{ at: performance.now(), ended: endedEarlier }];
    const draw = (): void => {
      if (this.#held) return;
      const latest = { at: performance.now(), ended: this.#ended };
      samples.push(latest);
      while ((samples[1]?.at ?? Infinity) < latest.at - RATE_MS) samples.shift();
      const [first = latest] = samples;
      const wait = Math.ceil((this.#retryUntil - latest.at) / 1000);
      const stats: ProgressStats = {
        total,
        ended: this.#ended,
        failed: this.failed,
        cost: state.usage.cost_usd,
        perSecond: ((latest.ended - first.ended) * 1000) / (latest.at - first.at),
        inBatches: sumOf([...state.batches.values()], ({ keys }) => keys.length),
        note: wait > 0 ? `retry in ${wait}s` : undefined,
      };
      const width = (process.stderr.columns || 80) - 1;
      process.stderr.write(this.#isLive ? `\r${progressLine(stats, width)}\x1b[K` : `${progressLine(stats)}\n`);
    };
    this.#timer = setInterval(draw, this.#isLive ? FRAME_MS : PLAIN_LINE_MS);
  }

  count({ number }: Row, result: RowResult): void {
    this.#ended++;
    if (!("error" in result)) return;
    if (result.uncertain) this.uncertain++;
    if (++this.failed <= FAILURES_SHOWN) this.inform(`Row ${number} failed: ${result.error}`);
  }

  readonly listen: Emit = (event) => {
    if (event.type === "notice") (event.level === "warning" ? this.warn : this.inform)(event.text);
    if (event.type === "retry") this.#retryUntil = Math.max(this.#retryUntil, performance.now() + event.waitMs);
  };

  readonly warn: Warn = (text) => {
    if (this.#held) this.#held.push(text);
    else process.stderr.write(`${this.#erase}${visibleLine(text)}\n`);
  };

  readonly inform: Warn = (text) => {
    if (!this.#isQuiet) this.warn(text);
  };

  /** Hides the bar while `use` runs, so that the gate can have the terminal. */
  whileHidden<T>(use: () => Promise<T>): Promise<T> {
    const held: string[] = [];
    process.stderr.write(this.#erase);
    this.#held = held;
    return use().finally(() => {
      this.#held = undefined;
      for (const text of held) this.warn(text);
    });
  }

  close(): void {
    clearInterval(this.#timer);
    process.stderr.write(this.#erase);
  }

  get #erase(): string {
    return this.#isLive ? "\r\x1b[K" : "";
  }
}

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

export function summaryOf(plan: MapPlan, state: MapState, doneEarlier: number): MapSummary {
  const { rows, options } = plan;
  const count = (status: string): number => rows.filter(({ key }) => state.rows.get(key)?.status === status).length;
  const [done, failed] = [count("done"), count("failed")];
  const remaining = rows.length - done - failed;
  const [projected = null, high = null] = remaining > 0 ? projections(plan, state) : [];
  return {
    out: options.out,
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
    const { length } = template.fill(table, record);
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
  const counts = [
    `${formatNumber(done)} of ${formatCount(rows, "row")} done${done_earlier > 0 ? ` (${formatNumber(done_earlier)} earlier)` : ""}`,
    failed > 0 && `${formatNumber(failed)} failed`,
    remaining > 0 && `${formatNumber(remaining)} to go`,
  ];
  return visibleLines([
    `${counts.filter(Boolean).join(", ")}, in ${out}. Cost: ${formatCost(usage.cost_usd)}.`,
    projected_cost_usd !== null &&
      `Projected total for all ${formatCount(rows, "row")}: about ${formatCost(projected_cost_usd)}.`,
    summary.projected_cost_high_usd !== null &&
      `The other rows are longer than these. If their answers are too, it may reach ${formatCost(summary.projected_cost_high_usd)}.`,
    open_batches.length > 0 &&
      `Not yet collected from the API: ${open_batches.join(", ")}. Run the same command again to collect the results.`,
  ]);
}
