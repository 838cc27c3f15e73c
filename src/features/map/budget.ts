import type { Settings } from "../../agent/settings.ts";
import { NO_USAGE, promptTokens, type Usage } from "../../contract/usage.ts";
import { BATCH_DISCOUNT } from "../../model/batches.ts";
import { factsOf, usageOf } from "../../model/models.ts";
import type { MapState } from "./state.ts";

/** Most text has more bytes per token than this, so the estimates err on the high side. */
const BYTES_PER_TOKEN = 3;
/** Each reply seen lets this many open requests be priced at the usual length. Any more are priced at `maxTokens`. */
const REQUESTS_PER_REPLY_SEEN = 10;

/**
 * Keeps what earlier runs spent, what this one has spent and what is in flight below `--max-cost`. A request is
 * expected to cost as much as the dearest so far, plus whatever its prompt, and with it its reply, may be longer by.
 */
export class Budget {
  /** Whether a request has been refused for lack of money in this round. */
  isExhausted = false;
  readonly #maxUsd: number;
  readonly #maxTokens: number;
  readonly #costOf: (usage: Usage) => number;
  readonly #viaBatches: boolean;
  readonly #state: MapState;
  #held = 0;
  #holders = 0;
  #waiting: (() => void)[] = [];

  constructor(maxUsd: number, { choices, config }: Settings, state: MapState, viaBatches = false) {
    const facts = factsOf(choices.model, config.prices);
    const speed = choices.fast ? "fast" : "standard";
    this.#maxUsd = maxUsd;
    this.#maxTokens = choices.maxTokens ?? facts.maxTokens;
    this.#costOf = (usage) => {
      const server_tool_use = { web_search_requests: usage.web_search_requests, web_fetch_requests: 0 };
      return usageOf({ ...usage, server_tool_use, speed }, facts, viaBatches ? BATCH_DISCOUNT : 1).cost_usd ?? Infinity;
    };
    this.#viaBatches = viaBatches;
    this.#state = state;
  }

  /** Reserves money for a request of this size, and returns the amount. It returns undefined if too little is left. */
  async reserve(bytes: number): Promise<number | undefined> {
    let usd = this.#take(bytes);
    // The requests in flight may cost less than expected. Those queued for a batch free nothing until the round is over.
    while (usd === undefined && this.#holders > 0 && !this.#viaBatches) {
      await new Promise<void>((resolve) => this.#waiting.push(resolve));
      usd = this.#take(bytes);
    }
    if (usd === undefined) this.isExhausted = true;
    return usd;
  }

  /** Call this after the job's state has recorded the request's cost, or the batch that holds the request. */
  release(usd: number): void {
    this.#held = --this.#holders === 0 ? 0 : this.#held - usd;
    for (const wake of this.#waiting.splice(0)) wake();
  }

  #take(bytes: number): number | undefined {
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
    const hasSeenEnough = unseen < REQUESTS_PER_REPLY_SEEN * replies;
    const output_tokens = hasSeenEnough ? Math.min(expected, this.#maxTokens) : this.#maxTokens;
    const usual = { ...sample, input_tokens: sample.input_tokens + longer };
    const usd = this.#costOf({ ...usual, output_tokens: Math.max(output_tokens, sample.output_tokens) });
    // A small budget may not cover the worst case, so one request at a time is allowed if the usual cost fits.
    const isProbe = unseen === 0 && used + this.#costOf(usual) < this.#maxUsd;
    if (used + usd > this.#maxUsd && !isProbe) return undefined;
    this.#held += usd;
    this.#holders++;
    return usd;
  }
}
