import type { Usage as ApiUsage } from "@anthropic-ai/sdk/resources/messages";
import { promptTokens, type Usage } from "../contract/usage.ts";
import type { ModelFacts } from "./models.ts";

const CACHE_WRITE = 1.25;
const CACHE_WRITE_1H = 2;
const USD_PER_SEARCH = 0.01;

export type ReportedUsage = { [Field in keyof ApiUsage]?: ApiUsage[Field] | null };

/** `discount` scales the token prices: 0.5 for the Message Batches API. */
export function usageOf(reported: ReportedUsage, facts: ModelFacts, discount = 1): Usage {
  const usage: Usage = {
    input_tokens: reported.input_tokens ?? 0,
    output_tokens: reported.output_tokens ?? 0,
    cache_read_input_tokens: reported.cache_read_input_tokens ?? 0,
    cache_creation_input_tokens: reported.cache_creation_input_tokens ?? 0,
    cache_creation_1h_input_tokens: reported.cache_creation?.ephemeral_1h_input_tokens ?? 0,
    web_search_requests: reported.server_tool_use?.web_search_requests ?? 0,
    cost_usd: null,
  };
  return { ...usage, cost_usd: costOf(usage, facts, discount) };
}

function costOf(usage: Usage, { price, longPrompt }: ModelFacts, discount: number): number | null {
  if (promptTokens(usage) + usage.output_tokens === 0) return 0;
  if (!price || (price.cache_read === undefined && usage.cache_read_input_tokens > 0)) return null;
  const forAnHour = usage.cache_creation_1h_input_tokens;
  const written = (usage.cache_creation_input_tokens - forAnHour) * CACHE_WRITE + forAnHour * CACHE_WRITE_1H;
  const perMillion =
    (usage.input_tokens + written) * price.input +
    usage.cache_read_input_tokens * (price.cache_read ?? 0) +
    usage.output_tokens * price.output;
  const times = longPrompt && promptTokens(usage) > longPrompt.tokens ? longPrompt.times : 1;
  return (perMillion / 1e6) * times * discount + usage.web_search_requests * USD_PER_SEARCH;
}
