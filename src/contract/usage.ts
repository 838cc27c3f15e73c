/** Counts under the API's names, with the two cache lifetimes apart because their prices differ. */
export interface Usage {
  readonly input_tokens: number;
  readonly output_tokens: number;
  readonly cache_read_input_tokens: number;
  readonly cache_creation_input_tokens: number;
  /** The part of `cache_creation_input_tokens` that is kept for an hour. */
  readonly cache_creation_1h_input_tokens: number;
  readonly web_search_requests: number;
  /** Null when a price is unknown. */
  readonly cost_usd: number | null;
}

export const NO_USAGE: Usage = {
  input_tokens: 0,
  output_tokens: 0,
  cache_read_input_tokens: 0,
  cache_creation_input_tokens: 0,
  cache_creation_1h_input_tokens: 0,
  web_search_requests: 0,
  cost_usd: 0,
};

export function addUsage(a: Usage, b: Usage): Usage {
  return {
    input_tokens: a.input_tokens + b.input_tokens,
    output_tokens: a.output_tokens + b.output_tokens,
    cache_read_input_tokens: a.cache_read_input_tokens + b.cache_read_input_tokens,
    cache_creation_input_tokens: a.cache_creation_input_tokens + b.cache_creation_input_tokens,
    cache_creation_1h_input_tokens: a.cache_creation_1h_input_tokens + b.cache_creation_1h_input_tokens,
    web_search_requests: a.web_search_requests + b.web_search_requests,
    cost_usd: a.cost_usd === null || b.cost_usd === null ? null : a.cost_usd + b.cost_usd,
  };
}

export function promptTokens(usage: Usage): number {
  return usage.input_tokens + usage.cache_read_input_tokens + usage.cache_creation_input_tokens;
}

/** US dollars per million tokens. */
export interface Price {
  readonly input: number;
  readonly output: number;
  readonly cache_read?: number;
}

/** The running sums of one conversation. */
export interface Totals {
  readonly usage: Usage;
  readonly requests: number;
  readonly calls: number;
  readonly repliesWithCalls: number;
  /** How much of the context window the latest request and its reply filled. */
  readonly contextTokens: number;
}

export const NO_TOTALS: Totals = { usage: NO_USAGE, requests: 0, calls: 0, repliesWithCalls: 0, contextTokens: 0 };

export function formatCost(usd: number | null): string {
  if (usd === null) return "unknown";
  if (usd > 0 && usd < 0.0001) return "<$0.0001";
  return `$${usd.toFixed(usd > 0 && usd < 0.1 ? 4 : 2)}`;
}
