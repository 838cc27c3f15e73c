import { expect, test } from "vitest";
import { factsOf, KNOWN_MODELS, usageOf } from "../../src/model/models.ts";

const cost = (model, usage, prices?) => usageOf(usage, factsOf(model, prices)).cost_usd;
const M = 1_000_000;

test("input, output, both kinds of cache write, cache reads and searches each have their price", () => {
  const usage = {
    input_tokens: M,
    output_tokens: M,
    cache_read_input_tokens: M,
    cache_creation_input_tokens: 2 * M,
    cache_creation: { ephemeral_1h_input_tokens: M },
    server_tool_use: { web_search_requests: 100 },
  };
  expect(cost("claude-opus-5", usage)).toBeCloseTo(5 + 25 + 0.5 + 6.25 + 10 + 1);
});

test("a dated id has its model's price, and a long prompt its surcharge", () => {
  expect(cost("claude-haiku-4-5-20251001", { input_tokens: M })).toBe(1);
  expect(cost("claude-haiku-5-5", { input_tokens: M })).toBeCloseTo(0.5);
});

test("an unknown price is unknown and never zero, until the user gives it", () => {
  expect([
    cost("claude-opus-5-9", { input_tokens: 1 }),
    cost("mine", { cache_read_input_tokens: 1 }, { mine: { input: 1, output: 2 } }),
  ]).toEqual([null, null]);
  expect(cost("mine", { output_tokens: M }, { mine: { input: 1, output: 2 } })).toBe(2);
});

test("every known model has a price for cache reads, and fast mode doubles the price of tokens", () => {
  expect(KNOWN_MODELS.filter((model) => !cost(model, { cache_read_input_tokens: 1 }))).toEqual([]);
  expect(cost("claude-opus-5-5", { output_tokens: M, speed: "fast" })).toBe(40);
});
