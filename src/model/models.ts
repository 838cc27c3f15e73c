import type { Usage as ApiUsage, OutputConfig, ToolChoice } from "@anthropic-ai/sdk/resources/messages";
import type { RequestOptions } from "../contract/model.ts";
import type { PlainOptions } from "../contract/published.ts";
import { type Price, promptTokens, type Usage } from "../contract/usage.ts";

export const DEFAULT_MODEL = "claude-opus-5";

/** The limits and prices of a model. The API reports no prices, and asking it for the limits would delay the start. */
export interface ModelFacts {
  readonly price?: Price;
  readonly contextWindow: number;
  /** The default for `max_tokens`. Thinking spends it too, so it is generous wherever the model is known to allow that. */
  readonly maxTokens: number;
  /** It thinks unless told not to, and shows that thinking only when asked. */
  readonly thinks: boolean;
  /** The values of `thinking.type` that it accepts. They are absent for an unknown model. */
  readonly thinkingTypes?: readonly string[];
  /** It answers 400 to a forced tool choice. */
  readonly unforceable?: boolean;
  /** It has a fast mode, which may need a beta. */
  readonly fast?: { readonly beta?: string };
  /** Prompts of more tokens than this cost `times` as much. */
  readonly longPrompt?: { readonly tokens: number; readonly times: number };
}

const price = (input: number, output: number, cache_read: number): Price => ({ input, output, cache_read });
const FIVE = { contextWindow: 1_000_000, maxTokens: 64_000, thinks: true, thinkingTypes: ["adaptive", "disabled"] };
const ALWAYS_THINKS = { ...FIVE, thinkingTypes: ["adaptive"] };
const FOUR = { ...FIVE, thinks: false };
const FOUR_SIX = { ...FOUR, thinkingTypes: ["adaptive", "enabled", "disabled"] };
const UNKNOWN = { contextWindow: 200_000, maxTokens: 16_000, thinks: false };

const MODELS: Record<string, ModelFacts> = {
  "opus-5-6": { ...ALWAYS_THINKS, price: price(4, 20, 0.2), unforceable: true },
  "opus-5-5": { ...ALWAYS_THINKS, price: price(4, 20, 0.2), unforceable: true, fast: {} },
  "sonnet-5-6": { ...ALWAYS_THINKS, price: price(2, 10, 0.1), unforceable: true },
  "sonnet-5-5": { ...FIVE, thinkingTypes: ["adaptive", "between_tools"], price: price(2, 10, 0.1), unforceable: true },
  "haiku-5-5": { ...FIVE, price: price(0.1, 0.5, 0.01), longPrompt: { tokens: 100_000, times: 5 } },
  "fable-5-2": { ...ALWAYS_THINKS, price: price(8, 40, 0.2), unforceable: true, fast: {} },
  "fable-5-1": { ...ALWAYS_THINKS, price: price(10, 50, 0.25), unforceable: true },
  "fable-5": { ...ALWAYS_THINKS, price: price(10, 50, 1) },
  "opus-5": { ...FIVE, price: price(5, 25, 0.5), fast: { beta: "fast-mode-2026-02-01" } },
  "sonnet-5": { ...FIVE, price: price(2, 10, 0.2) },
  "opus-4-8": { ...FOUR, price: price(5, 25, 0.5) },
  "opus-4-7": { ...FOUR, price: price(5, 25, 0.5) },
  "opus-4-6": { ...FOUR_SIX, price: price(5, 25, 0.5) },
  "sonnet-4-6": { ...FOUR_SIX, price: price(3, 15, 0.3) },
  "haiku-4-5": { ...FOUR, contextWindow: 200_000, thinkingTypes: ["enabled", "disabled"], price: price(1, 5, 0.1) },
};

export const KNOWN_MODELS = Object.keys(MODELS).map((name) => `claude-${name}`);

/**
 * Finds the name in an id as gateways and clouds write it: `anthropic/claude-opus-4.6`, `claude-haiku-4-5@20251001`,
 * `us.anthropic.claude-haiku-4-5-20251001-v1:0`. Any other ending, such as `-fast`, may be a model with other prices.
 */
const NAME_IN_ID = /\bclaude-([a-z]+-\d+(?:[-.]\d{1,2})?)(?:-\d{8})?(?:-v\d+)?(?:[@:][\w:.-]+)?$/;

export const modelNameIn = (id: string): string => NAME_IN_ID.exec(id)?.[1]?.replace(".", "-") ?? "";

/** `prices` are the user's, by full or plain id, and replace ours. An unknown model gets small limits and no price. */
export function factsOf(model: string, prices: Readonly<Record<string, Price>> = {}): ModelFacts {
  const name = modelNameIn(model);
  const facts = MODELS[name] ?? UNKNOWN;
  const priced = [model, `claude-${name}`].find((id) => Object.hasOwn(prices, id));
  return priced ? { ...facts, price: prices[priced], longPrompt: undefined } : facts;
}

export const isKnownModel = (model: string): boolean => Object.hasOwn(MODELS, modelNameIn(model));

const CACHE_WRITE = 1.25;
const CACHE_WRITE_1H = 2;
const FAST = 2;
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
  return { ...usage, cost_usd: costOf(usage, facts, discount * (reported.speed === "fast" ? FAST : 1)) };
}

function costOf(usage: Usage, { price, longPrompt }: ModelFacts, scale: number): number | null {
  if (promptTokens(usage) + usage.output_tokens === 0) return 0;
  if (!price || (price.cache_read === undefined && usage.cache_read_input_tokens > 0)) return null;
  const forAnHour = usage.cache_creation_1h_input_tokens;
  const written = (usage.cache_creation_input_tokens - forAnHour) * CACHE_WRITE + forAnHour * CACHE_WRITE_1H;
  const perMillion =
    (usage.input_tokens + written) * price.input +
    usage.cache_read_input_tokens * (price.cache_read ?? 0) +
    usage.output_tokens * price.output;
  const times = longPrompt && promptTokens(usage) > longPrompt.tokens ? longPrompt.times : 1;
  return (perMillion / 1e6) * times * scale + usage.web_search_requests * USD_PER_SEARCH;
}

export interface ModelChoices extends Pick<PlainOptions, "maxTokens" | "effort" | "fast" | "toolChoice"> {
  readonly model: string;
  readonly parallel: boolean;
  /** Somebody is watching, so the thinking is worth asking for. */
  readonly showThinking?: boolean;
  readonly format?: OutputConfig["format"];
}

/** A setting that the user did not choose is left out of the request, because every model accepts that. */
export function requestOptions(choices: ModelChoices, isFirst: boolean): RequestOptions {
  const { model, maxTokens = factsOf(model).maxTokens, effort, format, showThinking } = choices;
  const tool_choice = toolChoice(choices, isFirst);
  return {
    model,
    max_tokens: maxTokens,
    // A task may use another model than its parent, which then runs at the usual speed.
    ...(choices.fast && factsOf(model).fast && { speed: "fast" }),
    ...(tool_choice && { tool_choice }),
    ...(showThinking && factsOf(model).thinks && { thinking: { type: "adaptive", display: "summarized" } }),
    ...((effort || format) && { output_config: { effort, format } }),
  };
}

export const isForced = (choice = "auto"): boolean => choice !== "auto" && choice !== "none";

function toolChoice({ toolChoice: choice = "auto", parallel }: ModelChoices, isFirst: boolean): ToolChoice | undefined {
  if (choice === "none") return { type: "none" };
  const serial = parallel ? {} : { disable_parallel_tool_use: true };
  // Only the first request forces a tool. If every request did, the model could never end its turn.
  if (isFirst && isForced(choice))
    return choice === "any" ? { type: "any", ...serial } : { type: "tool", name: choice, ...serial };
  return parallel ? undefined : { type: "auto", ...serial };
}
