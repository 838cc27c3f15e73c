import { appendFileSync, statSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { PromptHistory } from "../../../src/terminal/input/prompt-history.ts";
import { scratch } from "../../support/sandbox.ts";

test("instances that share a file keep each other's prompts, past a torn line and another version's", () => {
  const file = `${scratch()}/state/prompts.jsonl`;
  const [a, b] = [new PromptHistory(file, vi.fn()), new PromptHistory(file, vi.fn())];
  a.add("one\n둘");
  appendFileSync(file, '\n{"version":2,"text":"future"}\nnull\n{"version":1,"te');
  b.add("three");
  a.add("four");
  b.add("three");
  expect(new PromptHistory(file, vi.fn()).entries).toEqual(["one\n둘", "four", "three"]);
});

test("a full file is set aside, and its prompts are still recalled", () => {
  const file = `${scratch()}/prompts.jsonl`;
  const history = new PromptHistory(file, vi.fn());
  for (let index = 0; index < 30; index++) history.add(`${index}`.padEnd(40_000));
  expect(statSync(file).size).toBeLessThan(500_000);
  expect(new PromptHistory(file, vi.fn()).entries).toHaveLength(30);
});

test("a file that cannot be used is reported once, and this run still remembers", () => {
  const warn = vi.fn();
  const history = new PromptHistory(scratch(), warn);
  history.add("a");
  history.add("b");
  expect([history.entries, warn.mock.calls.length]).toEqual([["a", "b"], 1]);
});
