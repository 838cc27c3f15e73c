// What the user is shown of a job: a line of progress while it runs, and a summary at its end.
import { formatCost, promptTokens, type Usage } from "../../contract/usage.ts";
import { formatCount, formatDuration } from "../../terminal/text/format.ts";
import { visibleLine } from "../../terminal/text/visible.ts";
import type { MapState } from "./map-state.ts";
import type { MapPlan } from "./plan.ts";
import { promptOf } from "./rows.ts";

const FRAME_MS = 200;
const PLAIN_LINE_MS = 10_000;
const BAR_CELLS = 20;
/** The speed is averaged over this window, so that it adapts when a rate limit sets in. */
const RATE_MS = 60_000;

export interface ProgressStats {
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
    `${ended.toLocaleString("en-US")}/${formatCount(total, "row")}`,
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

/** Shows progress as one line that is redrawn on a terminal, and elsewhere as a new line every ten seconds. */
export class ProgressBar {
  readonly #stream: NodeJS.WriteStream;
  readonly #isLive: boolean;
  readonly #state: MapState;
  readonly #total: number;
  readonly #timer: NodeJS.Timeout | undefined;
  readonly #samples: { at: number; ended: number }[];
  #ended: number;
  #failed = 0;
  #retryUntil = 0;
  /** The lines that wait while something else has the terminal. */
  #held: string[] | undefined;

  constructor(stream: NodeJS.WriteStream, state: MapState, start: { total: number; ended: number; quiet?: boolean }) {
    this.#stream = stream;
    this.#isLive = !start.quiet && stream.isTTY && process.env.TERM !== "dumb";
    this.#state = state;
    this.#total = start.total;
    this.#ended = start.ended;
    this.#samples = [{ at: performance.now(), ended: start.ended }];
    if (!start.quiet) this.#timer = setInterval(() => this.#draw(), this.#isLive ? FRAME_MS : PLAIN_LINE_MS);
  }

  count(hasFailed: boolean): void {
    this.#ended++;
    if (hasFailed) this.#failed++;
  }

  noteRetry(waitMs: number): void {
    this.#retryUntil = Math.max(this.#retryUntil, performance.now() + waitMs);
  }

  say(text: string): void {
    if (this.#held) this.#held.push(text);
    else this.#stream.write(`${this.#erase}${visibleLine(text)}\n`);
  }

  /** Hides the bar while `use` runs, so that the gate can have the terminal. */
  async whileHidden<T>(use: () => Promise<T>): Promise<T> {
    const held: string[] = [];
    this.#stream.write(this.#erase);
    this.#held = held;
    try {
      return await use();
    } finally {
      this.#held = undefined;
      for (const text of held) this.say(text);
    }
  }

  close(): void {
    clearInterval(this.#timer);
    this.#stream.write(this.#erase);
  }

  get #erase(): string {
    return this.#isLive ? "\r\x1b[K" : "";
  }

  #draw(): void {
    if (this.#held) return;
    const latest = { at: performance.now(), ended: this.#ended };
    this.#samples.push(latest);
    while ((this.#samples[1]?.at ?? Infinity) < latest.at - RATE_MS) this.#samples.shift();
    const [first = latest] = this.#samples;
    const wait = Math.ceil((this.#retryUntil - latest.at) / 1000);
    const stats: ProgressStats = {
      total: this.#total,
      ended: this.#ended,
      failed: this.#failed,
      cost: this.#state.usage.cost_usd,
      perSecond: ((latest.ended - first.ended) * 1000) / (latest.at - first.at),
      inBatches: [...this.#state.batches.values()].reduce((sum, { keys }) => sum + keys.length, 0),
      note: wait > 0 ? `retry in ${wait}s` : undefined,
    };
    if (this.#isLive) this.#stream.write(`\r${progressLine(stats, (this.#stream.columns || 80) - 1)}\x1b[K`);
    else this.#stream.write(`${progressLine(stats)}\n`);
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
