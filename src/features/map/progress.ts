import { formatCost } from "../../contract/usage.ts";
import { formatCount, formatDuration } from "../../terminal/text/format.ts";
import { visibleLine } from "../../terminal/text/visible.ts";
import type { MapState } from "./map-state.ts";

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
