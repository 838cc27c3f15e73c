import { expect, test, vi } from "vitest";
import { slashCommands } from "../../src/cli/commands/slash.ts";
import { sandbox } from "../support/sandbox.ts";
import { agentIn } from "../support/talk.ts";

const usage = { input_tokens: 0, cache_read_input_tokens: 0, cache_creation_input_tokens: 0, output_tokens: 1e6 };

test.each([
  ["claude-opus-5", undefined, "mine,fast-mode-2026-02-01", 50],
  ["claude-opus-5-5", "fast", "mine", 40],
  ["claude-opus-5-5", "standard", "mine", 20],
])("%s that reports the speed %s gets the betas %s and costs $%i", async (model, speed, betas, cost) => {
  vi.stubEnv("ANTHROPIC_CUSTOM_HEADERS", "anthropic-beta: mine");
  const box = await sandbox([{ text: "ok", usage: { ...usage, speed } }]);
  const agent = await agentIn(box, { model, fast: true });
  await agent.send("go");
  const [{ body, headers }] = box.server.requests;
  expect([body.speed, headers["anthropic-beta"], agent.status().totals.usage.cost_usd]).toEqual(["fast", betas, cost]);
});

test("a model, a provider or a batch without fast mode is refused before anything is sent", async () => {
  const box = await sandbox([], { files: { "in.txt": "a\n" } });
  await expect(agentIn(box, { model: "claude-opus-5-6", fast: true })).rejects.toThrow("has no fast mode");
  for (const provider of ["bedrock", "foundry"])
    await expect(agentIn(box, { provider, fast: true })).rejects.toThrow("fast needs fast mode");
  const { code, stderr } = await box.run([
    "map",
    "{line}",
    "--input",
    "in.txt",
    "--out",
    "o.jsonl",
    "--fast",
    "--batch-api",
  ]);
  expect([code, stderr, box.server.requests]).toEqual([2, expect.stringContaining("no fast mode"), []]);
});

test("/fast switches it, and /model turns it off for a model that lacks it", async () => {
  const box = await sandbox();
  const agent = await agentIn(box);
  const run = (name, argument = "") =>
    slashCommands(agent)
      .find((it) => it.name === name)
      .run(argument, {});
  await agent.send("one");
  await run("fast");
  await agent.send("two");
  expect(await run("model", "claude-sonnet-5")).toContain("no fast mode");
  await expect(run("fast", "on")).rejects.toThrow("has no fast mode");
  await agent.send("three");
  expect(box.server.requests.map(({ body }) => body.speed)).toEqual([undefined, "fast", undefined]);
});
