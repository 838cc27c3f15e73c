import Anthropic from "@anthropic-ai/sdk";
import { expect, test } from "vitest";
import { call } from "../../fixtures/server/index.ts";
import { costing, deferred, echo, jsonLines, LINES, numbers, promptIn } from "../support/map.ts";
import { sandbox } from "../support/sandbox.ts";

const BATCHED = [...LINES, "--batch-api"];
const sizes = (box) => box.server.batches.map(({ requests }) => requests.length);
const outcomes = (box) => jsonLines(box.read("out.jsonl")).map(({ result, error }) => result ?? error);
const echoes = (count) => Array.from({ length: count }, (_, index) => `re ${index + 1}`);

test("shuffled results find their rows, at half the price", async () => {
  const box = await sandbox((request) => ({ text: echo(request), usage: costing(1) }), {
    files: { "in.txt": numbers(30) },
    server: { batchPolls: 2 },
  });
  expect((await box.run(BATCHED)).code).toBe(0);
  expect([sizes(box), outcomes(box)]).toEqual([[30], echoes(30)]);
  expect(jsonLines(box.read("out.jsonl"))[0].usage.cost_usd).toBe(0.5);
});

test("expired and overloaded requests go into the next batch, a bounded number of times; others fail their row", async () => {
  const first = { 1: { batch: "expired" }, 2: { error: { status: 529 } } };
  const always = { 3: { error: { status: 400, message: "Bad" } }, 4: { batch: "canceled" }, 5: { batch: "expired" } };
  const script = (request, index) =>
    (index < 6 && first[promptIn(request)]) || always[promptIn(request)] || echo(request);
  const box = await sandbox(script, { files: { "in.txt": numbers(6) } });
  expect((await box.run(BATCHED)).code).toBe(5);
  expect(sizes(box)).toEqual([6, 3, 1]);
  expect(outcomes(box)).toEqual([
    "re 1",
    "re 2",
    ...["Bad", "canceled", "expired"].map((it) => expect.stringContaining(it)),
    "re 6",
  ]);
});

test("tool rounds and repairs are batches too, and each action runs once", async () => {
  const script = (request) => {
    const command = `echo ${promptIn(request)} >> log`;
    if (request.body.messages.length === 1) return { thinking: "Hm.", calls: [call("shell", { command })] };
    return request.results.length > 0 ? "0" : promptIn(request);
  };
  const box = await sandbox(script, { files: { "in.txt": numbers(4), "s.json": '{"type":"integer","minimum":1}' } });
  expect((await box.run([...BATCHED, "--tools", "shell", "--yes", "--schema", "s.json"])).code).toBe(0);
  expect([sizes(box), outcomes(box)]).toEqual([
    [4, 4, 4],
    [1, 2, 3, 4],
  ]);
  expect(box.read("log").trim().split("\n").sort()).toEqual(["1", "2", "3", "4"]);
});

test("--max-turns and a denial both last from round to round", async () => {
  const script = (request) =>
    promptIn(request) === "2" && request.results.length > 0
      ? "All done!"
      : {
          calls: [
            promptIn(request) === "1"
              ? call("get_time", { timezone: "UTC" })
              : call("write_file", { path: "a", content: "" }),
          ],
        };
  const box = await sandbox(script, { files: { "in.txt": numbers(2) } });
  await box.run([...BATCHED, "--tools", "get_time,write_file", "--max-turns", "3"]);
  expect(sizes(box)).toEqual([2, 2, 1]);
  expect(outcomes(box)).toEqual([expect.stringContaining("--max-turns 3"), expect.stringContaining("denied")]);
});

test.each([{ maxBatchRequests: 7 }, { maxBatchBytes: 4000 }])("a round is split to fit %o", async (server) => {
  const box = await sandbox(echo, { files: { "in.txt": numbers(20) }, server, mayReject: true });
  expect((await box.run(BATCHED)).code).toBe(0);
  expect([outcomes(box), box.server.requests.length]).toEqual([echoes(20), 20]);
  expect(sizes(box).length).toBeGreaterThan(2);
});

test("a request too large for any batch fails alone", async () => {
  const files = { "in.txt": `1\n${"x".repeat(5000)}\n3\n` };
  const box = await sandbox(echo, { files, server: { maxBatchBytes: 4000 }, mayReject: true });
  expect((await box.run(BATCHED)).code).toBe(5);
  expect(outcomes(box)).toEqual(["re 1", expect.stringContaining("does not fit"), "re 3"]);
});

/** A job that was stopped while its one batch of three was running. */
async function stopped(signal) {
  const ending = deferred();
  const box = await sandbox(echo, { files: { "in.txt": numbers(3) }, server: { batchLatch: () => ending.promise } });
  const { child, done } = box.start(BATCHED);
  await expect.poll(() => box.server.batches[0]?.polls).toBeGreaterThan(0);
  child.kill(signal);
  const first = await done;
  ending.resolve();
  return { box, first };
}

test.each([
  ["SIGKILL", BATCHED],
  ["SIGINT", LINES],
])("after %s the next run reattaches, with or without --batch-api", async (signal, again) => {
  const { box, first } = await stopped(signal);
  if (signal === "SIGINT") expect(first.stdout).toContain(box.server.batches[0].id);
  expect((await box.run(again)).code).toBe(0);
  expect([box.server.requests.length, outcomes(box)]).toEqual([3, echoes(3)]);
});

const withoutId = (box) =>
  box.write({ "out.jsonl.state": box.read("out.jsonl.state").replace(/.*"submitted".*\n/, "") });

async function submitLookalike(box) {
  const params = {
    model: "claude-opus-5",
    max_tokens: 9,
    messages: [{ role: "user", content: [{ type: "text", text: "theirs" }] }],
  };
  const requests = [0, 1, 2].map((index) => ({ custom_id: `theirs-${index}`, params }));
  await new Anthropic({ apiKey: "dummy", baseURL: box.server.url }).messages.batches.create({ requests });
}

test("a batch whose id was never recorded is found again", async () => {
  const { box } = await stopped("SIGKILL");
  withoutId(box);
  await submitLookalike(box);
  expect((await box.run(BATCHED)).code).toBe(0);
  expect([sizes(box), outcomes(box)]).toEqual([[3, 3], echoes(3)]);
});

test("a batch that never arrived is submitted, and somebody else's of the same size is not taken for it", async () => {
  const { box } = await stopped("SIGKILL");
  withoutId(box);
  box.server.batches.pop();
  await submitLookalike(box);
  expect((await box.run(BATCHED)).code).toBe(0);
  expect([sizes(box), outcomes(box)]).toEqual([[3, 3], echoes(3)]);
});

test("--restart cancels the batches that it leaves behind", async () => {
  const { box } = await stopped("SIGKILL");
  expect((await box.run([...LINES, "--restart"])).code).toBe(0);
  expect(box.server.batches[0].status).toBe("canceling");
});

test("--max-cost holds for batches, whose cost is known only afterwards", async () => {
  const box = await sandbox(() => ({ text: "ok", usage: costing(0.1) }), { files: { "in.txt": numbers(40) } });
  const { code, stdout } = await box.run([...BATCHED, "--max-cost", "1.03", "--output", "json"]);
  expect([code, JSON.parse(stdout).done, box.server.requests.length]).toEqual([4, 20, 20]);
});

const short = (row) => String.fromCharCode(0xac00 + row);
test.each([
  ["are longer", (row) => `${row} ${"word ".repeat(400)}`],
  ["only have dearer replies", short],
])("--max-cost holds for a batch whose rows %s than the two that were tried", async (_, textOf) => {
  const rows = ["a", "b", ...Array.from({ length: 200 }, (_, row) => textOf(row))];
  const script = (request) => ({ text: "ok", usage: costing(/^[ab]$/.test(promptIn(request)) ? 0.0001 : 0.0125) });
  const box = await sandbox(script, { files: { "in.txt": rows.join("\n") } });
  const trial = await box.run([...LINES, "--limit", "2"]);
  expect(trial.stdout.includes("The other rows are longer")).toBe(textOf !== short);
  const { code, stdout } = await box.run([...BATCHED, "--max-cost", "0.5", "--output", "json"]);
  expect(code).toBe(4);
  expect(JSON.parse(stdout).usage.cost_usd).toSatisfy((usd) => usd > 0.4 && usd <= 0.5);
});

test("a batch that the API does not know is named, and can be dropped without losing finished rows", async () => {
  const box = await sandbox(echo, {
    files: { "in.txt": numbers(3) },
    server: { batchLatch: () => deferred().promise },
    mayReject: true,
  });
  await box.run([...LINES, "--limit", "1"]);
  const { child, done } = box.start(BATCHED);
  await expect.poll(() => box.server.batches[0]?.polls).toBeGreaterThan(0);
  child.kill("SIGINT");
  await done;
  const { id } = box.server.batches.pop();
  expect((await box.run(LINES)).stderr).toContain(`does not know the batch ${id}`);
  const before = box.server.requests.length;
  expect((await box.run([...LINES, "--drop-missing-batches"])).code).toBe(0);
  expect([outcomes(box), box.server.requests.length - before]).toEqual([echoes(3), 2]);
});

test("a row that repeats itself is stopped across rounds, and a refused image is left out of the next round", async () => {
  const png = Buffer.from(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==",
    "base64",
  );
  const script = (request) => {
    const [result] = request.results;
    if (promptIn(request) === "1" || !result)
      return { calls: [call("read_file", { path: `${promptIn(request)}.png` })] };
    if (result.text.includes("Left out")) return "no picture";
    return { error: { status: 400, message: "No", errorCode: "media_processing_failed" } };
  };
  const box = await sandbox(script, { files: { "in.txt": numbers(2), "2.png": png } });
  await box.run([...BATCHED, "--tools", "read_file"]);
  expect([outcomes(box), sizes(box).length]).toEqual([[expect.stringContaining("the same calls"), "no picture"], 10]);
});
