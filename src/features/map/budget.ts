import { NO_USAGE, promptTokens, type Usage } from "../../contract/usage.ts";
import type { Ledger } from "./ledger.ts";

/** Fewer than most text has, so that estimates err high. */
const BYTES_PER_TOKEN = 3;
/** The replies so far vouch for this many times as many requests at once. A batch is paid for before any of it is seen. */
const GROWTH = 10;

export interface Limit {
  readonly usd: number;
  readonly maxTokens: number;
  readonly costOf: (usage: Usage) => number;
}

/**
 * Keeps what earlier runs spent, what this one has spent and what is in flight below `--max-cost`. A request is
 * expected to cost as much as the dearest so far, plus whatever its prompt, and with it its reply, may be longer by.
 */
export class Budget {
  /** A request has been turned away in this round. */
  isShort = false;
  readonly #limit: Limit;
  readonly #ledger: Ledger;
  #held = 0;
  #holders = 0;
  #waiting: (() => void)[] = [];

  constructor(limit: Limit, ledger: Ledger) {
    this.#limit = limit;
    this.#ledger = ledger;
  }

  /** Sets money aside for a request of this size. Nothing, if there is not enough now. */
  tryReserve(bytes: number): number | undefined {
    const usd = this.#take(bytes);
    if (usd === undefined) this.isShort = true;
    return usd;
  }

  /** The same, but requests in flight may turn out cheaper than expected, so it waits for them before giving up. */
  async reserve(bytes: number): Promise<number | undefined> {
    while (this.#holders > 0) {
      const usd = this.#take(bytes);
      if (usd !== undefined) return usd;
      await new Promise<void>((resolve) => this.#waiting.push(resolve));
    }
    return this.tryReserve(bytes);
  }

  /** Comes once the ledger has the request's cost, or its batch. */
  release(usd: number): void {
    this.#held = --this.#holders === 0 ? 0 : this.#held - usd;
    for (const wake of this.#waiting.splice(0)) wake();
  }

  #take(bytes: number): number | undefined {
    const { usd: most, maxTokens, costOf } = this.#limit;
    const { usage, dearest, replies, lost, batches } = this.#ledger;
    let used = (usage.cost_usd ?? Infinity) + lost * (dearest?.cost_usd ?? 0) + this.#held;
    let unseen = this.#holders;
    for (const batch of batches.values()) {
      used += batch.usd;
      unseen += batch.keys.length;
    }

    const like = dearest ?? NO_USAGE;
    const longer = Math.max(0, bytes / BYTES_PER_TOKEN - promptTokens(like));
    // A translation grows with its prompt. Up to twice the length may be only the estimate's own slack.
    const expected = like.output_tokens + Math.max(0, longer - promptTokens(like));
    const output_tokens = unseen < GROWTH * replies ? Math.min(expected, maxTokens) : maxTokens;
    const usual = { ...like, input_tokens: like.input_tokens + longer };
    const usd = costOf({ ...usual, output_tokens: Math.max(output_tokens, like.output_tokens) });
    // The worst case is far above the usual one, so a small budget may still send a lone request to learn from.
    const isProbe = unseen === 0 && used + costOf(usual) < most;
    if (used + usd > most && !isProbe) return undefined;
    this.#held += usd;
    this.#holders++;
    return usd;
  }
}
