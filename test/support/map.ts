import { setTimeout as sleep } from "node:timers/promises";

export const jsonLines = (text) => text.split("\n").flatMap((line) => (line ? JSON.parse(line) : []));

/** The lines `1` to `count`. */
export const numbers = (count) => Array.from({ length: count }, (_, index) => `${index + 1}\n`).join("");

/** The words that a row's conversation began with. */
export const promptIn = ({ body }) => body.messages[0].content.map(({ text }) => text).join("\n");

export const echo = (request) => `re ${promptIn(request)}`;

/** A step that never comes. */
export const hang = () => sleep(600_000, "late", { ref: false });

export const LINES = ["map", "{line}", "--input", "in.txt", "--out", "out.jsonl"];

/** Usage that costs this many dollars on the default model. */
export const costing = (usd) => ({
  input_tokens: 0,
  cache_creation_input_tokens: 0,
  cache_read_input_tokens: 0,
  output_tokens: usd * 40_000,
});

export const RATE_LIMITED = (ms) => ({ error: { status: 429, headers: { "retry-after-ms": String(ms) } } });

export function deferred() {
  const it = {};
  it.promise = new Promise((resolve) => (it.resolve = resolve));
  return it;
}
