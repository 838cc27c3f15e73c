import { readFileSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { undo } from "../../src/session/undo.ts";
import { read, shell, times, write } from "../support/batch.ts";
import { sandbox } from "../support/sandbox.ts";
import { agentIn } from "../support/talk.ts";

const isSummary = ({ body }) => body.tools?.[0].name === "read_transcript";
const lines = (word, count) => times(count, (index) => `${word} ${index}: ${"detail ".repeat(6)}`).join("\n");

/** `steps` answer the ordinary requests, and `summary` the others. */
async function talk(steps, { summary = "SUMMARY", window = 200_000, files = {}, ...options } = {}) {
  const script = (request) => (isSummary(request) ? summary : (steps.shift() ?? "done"));
  const box = await sandbox(script, { files, config: { context_window: window } });
  onTestFinished(() => agent.close());
  vi.stubEnv("XDG_CONFIG_HOME", `${box.home}/.config`);
  const agent = await agentIn(box, { config: true, ...options });
  const { requests } = box.server;
  const sent = () =>
    requests
      .at(-1)
      .body.messages.flatMap(({ content }) => content.map((it) => it.content ?? ""))
      .join("\n");
  return { box, agent, requests, sent };
}

test("a second summary is made from all of the first, however much else there is", async () => {
  const summary = lines("fact", 100);
  const batch = { calls: times(150, (index) => read(`missing/${"x".repeat(200)}${index}`)) };
  const { agent, requests } = await talk(["hi", batch], { summary, window: 32_768 });
  await agent.send("one");
  await agent.compact();
  await agent.send("two");
  await agent.compact();
  expect(requests.filter(isSummary)[1].results[0].text).toContain(JSON.stringify(summary));
});

test.each([{}, { only: ["get_time"] }])("piped data is whole after two summaries, with %j", async (options) => {
  const data = lines("row", 300);
  const { agent, sent } = await talk([], options);
  await agent.send("look", data);
  for (const prompt of ["more", "again"]) await agent.compact().then(() => agent.send(prompt));
  expect(sent().split(data)).toHaveLength(2);
});

test("data that is too large to keep, and all that the summary replaces, can be read again", async () => {
  const data = lines("row", 1000);
  const steps = [{ calls: [read("a")] }, "ok"];
  const { agent, sent, requests } = await talk(steps, { window: 40_000, files: { a: "the detail" }, yes: false });
  await agent.send("look", data);
  await agent.compact();
  await agent.send("more");
  const [dataPath, transcriptPath] = [...sent().matchAll(/has all of it at (\S+)/g)].map(([, path]) => path);
  expect([sent().includes("row 500:"), readFileSync(transcriptPath, "utf8").includes("the detail")]).toEqual([
    false,
    true,
  ]);
  steps.push({ calls: [read(dataPath, { offset: 501, limit: 1 })] });
  await agent.send("read it");
  expect(requests.at(-1).results[0].text).toContain("row 500:");
});

test.each([true, false])("running jobs and changed files outlast a summary, with save %s", async (save) => {
  const calls = [write("kept.txt", "x"), shell("sleep 600", { background: true })];
  const { agent, sent, box } = await talk([{ calls }, "ok", { calls: [write("later.txt", "x")] }], { save });
  await agent.send("one");
  await agent.send("two");
  if (save) await undo(box.root, { open: agent.session });
  await agent.compact();
  await agent.send("three");
  expect(sent()).toMatch(/still running:\n1 "sleep 600".*"kept.txt"/s);
  expect(sent().includes("later.txt")).toBe(!save);
});

test.each([
  [19_000, 0],
  [29_000, 1],
])("with %i of 32,768 tokens in use from the start, small steps cause %i summaries", async (start, count) => {
  const steps = times(8, (index) => ({
    calls: [read(`f${index}`)],
    usage: { input_tokens: start + 50 * index, cache_read_input_tokens: 0, cache_creation_input_tokens: 0 },
  }));
  const { agent, requests } = await talk(steps, { window: 32_768 });
  await agent.send("go");
  expect(requests.filter(isSummary)).toHaveLength(count);
});

test("instructions that nearly fill the window cause no summary", async () => {
  const steps = times(4, (index) => ({ calls: [read(`f${index}`)] }));
  const { agent, requests } = await talk(steps, { window: 32_768, system: "rule ".repeat(20_000) });
  await agent.send("go");
  expect(requests.filter(isSummary)).toEqual([]);
});
