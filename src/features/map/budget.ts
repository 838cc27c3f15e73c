import { NO_USAGE, promptTokens, type Usage } from "../../contract/usage.ts";
import type { MapState } from "./map-state.ts";

/** Most text has more bytes per token than this, so the estimates err on the high side. */
const BYTES_PER_TOKEN = 3;
/** Each reply seen lets this many open requests be priced at the usual length. Any more are priced at `maxTokens`. */
const REQUESTS_PER_REPLY_SEEN = 10;

export interface BudgetLimit {
  readonly usd: number;
  readonly maxTokens: number;
  readonly costOf: (usage: Usage) => number;
}

/**
 * Keeps what earlier runs spent, what this one has spent and what is in flight below `--max-cost`. A request is
 * expected to cost as much as the dearest so far, plus whatever its prompt, and with it its reply, may be longer by.
 */
export class Budget {
  /** Whether a request has been refused for lack of money in this round. */
  isExhausted = false;
  readonly #limit: BudgetLimit;
  readonly #state: MapState;
  #held = 0;
  #holders = 0;
  #waiting: (() => void)[] = [];

  constructor(limit: BudgetLimit, state: MapState) {
    this.#limit = limit;
    this.#state = state;
  }

  /** Reserves money for a request of this size, and returns the amount. It returns undefined if too little is left. */
  tryReserve(bytes: number): number | undefined {
    const usd = this.#take(bytes);
    if (usd === undefined) this.isExhausted = true;
    return usd;
  }

  /** Like `tryReserve`, but it first waits for the requests in flight, which may cost less than expected. */
  async reserve(bytes: number): Promise<number | undefined> {
    while (this.#holders > 0) {
      const usd = this.#take(bytes);
      if (usd !== undefined) return usd;
      await new Promise<void>((resolve) => this.#waiting.push(resolve));
    }
    return this.tryReserve(bytes);
  }

  /** Call this after the job's state has recorded the request's cost, or the batch that holds the request. */
  release(usd: number): void {
    this.#held = --this.#holders === 0 ? 0 : this.#held - usd;
    for (const wake of this.#waiting.splice(0)) wake();
  }

  #take(bytes: number): number | undefined {
    const { usd: maxUsd, maxTokens, costOf } = this.#limit;
    const { usage, costliest, replies, lost, batches } = this.#state;
    let used = (usage.cost_usd ?? Infinity) + lost * (costliest?.cost_usd ?? 0) + this.#held;
    let unseen = this.#holders;
    for (const batch of batches.values()) {
      used += batch.usd;
      unseen += batch.keys.length;
    }

    const sample = costliest ?? NO_USAGE;
    const longer = Math.max(0, bytes / BYTES_PER_TOKEN - promptTokens(sample));
    // A reply such as a translation grows with its prompt. Growth up to double is ignored, since the estimate is rough.
    const expected = sample.output_tokens + Math.max(0, longer - promptTokens(sample));
    const output_tokens = unseen < REQUESTS_PER_REPLY_SEEN * replies ? Math.min(expected, maxTokens) : maxTokens;
    const usual = { ...sample, input_tokens: sample.input_tokens + longer };
    const usd = costOf({ ...usual, output_tokens: Math.max(output_tokens, sample.output_tokens) });
    // A small budget may not cover the worst case, so one request at a time is allowed if the usual cost fits.
    const isProbe = unseen === 0 && used + costOf(usual) < maxUsd;
    if (used + usd > maxUsd && !isProbe) return undefined;
    this.#held += usd;
    this.#holders++;
    return usd;
  }
}
