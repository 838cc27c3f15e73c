import { readdirSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import * as z from "zod";
import { runBatch, toolParams } from "../../src/library/batch.ts";
import { defineTool, file } from "../../src/library/index.ts";
import { scratch } from "../support/sandbox.ts";

const PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==";

const tool = (more = {}) =>
  defineTool({
    name: "act",
    description: "Acts on a host.",
    input: { host: { type: "string" } },
    writes: ["host:{host}"],
    run: vi.fn(({ host }) => host),
    ...more,
  });
const replyOf = (calls, stop_reason = "tool_use") => ({
  stop_reason,
  content: calls.map(([name, input], index) => ({ type: "tool_use", id: `t${index}`, name, input })),
});
const acting = (...hosts) => replyOf(hosts.map((host) => ["act", { host }]));
const texts = async (reply, options) =>
  (await runBatch(reply, { approve: () => true, ...options })).map(({ content }) => content);

function latch() {
  let open: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { open, opened };
}

function useFakeTimers() {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
}

test("calls overlap unless they conflict, and their results come in the calls' order", async () => {
  const [log, bEnded] = [[], latch()];
  const run = async ({ host }) => {
    if (host === "a") await bEnded.opened;
    log.push(host);
    if (host === "b") bEnded.open();
    return host;
  };
  const look = tool({ name: "look", writes: undefined, reads: ["host:{host}"], run: () => log.join() });
  const reply = replyOf([
    ["act", { host: "a" }],
    ["look", { host: "a" }],
    ["act", { host: "b" }],
  ]);
  reply.content.unshift({ type: "text", text: "Here goes." }, { type: "server_tool_use", id: "s", name: "web_search" });
  expect(await runBatch(reply, { tools: [tool({ run }), look], approve: () => true })).toEqual([
    { type: "tool_result", tool_use_id: "t0", content: "a" },
    { type: "tool_result", tool_use_id: "t1", content: "b,a" },
    { type: "tool_result", tool_use_id: "t2", content: "b" },
  ]);
});

test("a throw, an invalid input and an unknown tool each give an error result, and hold back later actions", async () => {
  const tools = [tool({ run: () => Promise.reject(new Error("It is down.")) })];
  const reply = replyOf([
    ["act", { host: "a" }],
    ["act", { host: "a" }],
    ["act", { host: 1 }],
    ["nope", {}],
  ]);
  const results = await runBatch(reply, { tools, approve: () => true });
  expect(results.map(({ is_error }) => is_error)).toEqual([true, true, true, true]);
  expect(results[0].content).toBe("It is down.");
  expect(results[1].content).toContain("the preceding act call failed");
  expect(await texts(replyOf([["act", { host: 1 }]]), { tools })).toEqual([expect.stringContaining("invalid input")]);
  expect(await texts(replyOf([["nope", {}]]), { tools })).toEqual([expect.stringContaining("no tool named nope")]);
});

test.each(["max_tokens", "refusal", "model_context_window_exceeded", "pause_turn", "something_new", null])(
  "nothing runs or asks from a reply that stopped with %s",
  async (stop) => {
    const [act, approve] = [tool(), vi.fn(() => true)];
    const results = await texts(replyOf([["act", { host: "a" }]], stop), { tools: [act], approve });
    expect(results).toEqual([expect.stringContaining(`Not executed: the reply stopped with ${stop}`)]);
    expect([act.run.mock.calls, approve.mock.calls]).toEqual([[], []]);
  },
);

test("approve gets only the calls that would ask, and may answer for each", async () => {
  const approve = vi.fn(async () => [false, true]);
  const tools = [tool(), tool({ name: "look", writes: undefined, reads: [] })];
  const reply = replyOf(["look", "act", "act"].map((name, index) => [name, { host: `h${index}` }]));
  expect(await texts(reply, { tools, approve })).toEqual(["h0", expect.stringContaining("the user denied"), "h2"]);
  const pending = (index) => ({ id: `t${index}`, name: "act", input: { host: `h${index}` }, summary: `h${index}` });
  expect(approve.mock.calls.map(([calls]) => calls)).toMatchObject([[pending(1), pending(2)]]);
});

test("approve may give the model a reason", async () => {
  const approve = () => [{ approved: false, reason: "It is in use." }, { approved: true }];
  expect(await texts(acting("a", "b"), { tools: [tool()], approve })).toEqual([
    "Not executed: the user denied this call. Their reason: It is in use.",
    "b",
  ]);
});

test.each([
  ["is missing", undefined],
  ["returns false", () => false],
  ["throws", () => JSON.parse("{")],
  ["rejects", () => Promise.reject(new Error("no terminal"))],
  ["returns nothing", () => {}],
  ["returns a word", () => "no"],
  ["returns only a reason", () => ({ reason: "no" })],
  ["returns the calls", (calls) => calls],
  ["returns too few answers", () => [true]],
])("nothing is approved if approve %s", async (how, approve) => {
  const [act, notices] = [tool(), []];
  const onEvent = ({ type, text }) => type === "notice" && notices.push(text);
  const denied = expect.stringMatching(/^Not executed: .*denied/);
  expect(await texts(acting("a", "b"), { tools: [act], approve, onEvent })).toEqual([denied, denied]);
  expect(act.run).not.toHaveBeenCalled();
  expect(notices).toEqual(/missing|false/.test(how) ? [] : [expect.stringContaining("because approve failed")]);
});

test("an observation that names a secret asks", async () => {
  const look = tool({ writes: undefined, footprint: ({ host }) => ({ reads: [file(host)] }) });
  const approve = vi.fn(() => false);
  const cwd = scratch({ ".env": "KEY=1", "a.txt": "" });
  expect(await texts(acting("a.txt", ".env"), { tools: [look], approve, cwd })).toEqual([
    "a.txt",
    expect.stringContaining("denied"),
  ]);
  expect(approve.mock.calls[0][0]).toMatchObject([{ concern: "reads a secret: .env" }]);
});

test("onEvent sees each call's states, and may throw or reject", async () => {
  const events = [];
  const onEvent = (event) => {
    if (events.push(event) % 2) throw new Error("broken");
    return Promise.reject(new Error("broken"));
  };
  const tools = [tool({ run: (_, { progress }) => progress("half") ?? "ok" })];
  expect(await texts(acting("a"), { tools, onEvent })).toEqual(["ok"]);
  const seen = events.map(({ type, status, line }) => status ?? line ?? type);
  expect(seen).toEqual(["call", "asking", "waiting", "running", "half", "done"]);
});

test("neither a listener, approve nor a tool can change the input in the reply or what runs", async () => {
  const spoil = ({ input }) => input?.tags.push("spoilt");
  const tools = [tool({ input: { tags: { type: "array" } }, writes: [], run: ({ tags }) => tags.splice(0) })];
  const reply = replyOf([["act", { tags: ["a"] }]]);
  const approve = (calls) => calls.every(spoil);
  expect(await texts(reply, { tools, approve, onEvent: spoil })).toEqual(['["a"]']);
  expect(reply.content[0].input).toEqual({ tags: ["a"] });
});

test("a zod input, an each list and an image work as they do in a module", async () => {
  const input = z.object({ host: z.string().refine((it) => it !== "x", "is retired"), port: z.number().default(22) });
  const listed = tool({ input, each: "host", run: ({ host, port }) => `${host}:${port}` });
  const shot = tool({ name: "shot", run: () => Buffer.from(PNG, "base64") });
  expect(toolParams([listed])[0].input_schema.properties.host.type).toBe("array");
  const reply = replyOf([
    ["shot", { host: "c" }],
    ["act", { host: ["a", "x"] }],
  ]);
  const [image, list] = await texts(reply, { tools: [listed, shot] });
  expect(JSON.parse(list).map(({ output }) => output)).toEqual(["a:22", expect.stringContaining("host: is retired")]);
  expect(image).toEqual([{ type: "image", source: { type: "base64", media_type: "image/png", data: PNG } }]);
});

test("long output keeps its ends, and points at no file", async () => {
  const temporary = scratch();
  vi.stubEnv("TMPDIR", temporary);
  onTestFinished(() => vi.unstubAllEnvs());
  const tools = [tool({ name: "read_file", run: () => `start${"x".repeat(50_000)}end` })];
  const [text] = await texts(replyOf([["read_file", { host: "a" }]]), { tools });
  expect(text.replaceAll("x", "")).toBe(
    "start\n[… cut here; the output was too long, so ask for less at a time …]\nend",
  );
  expect(readdirSync(temporary)).toEqual([]);
});

test.each([
  ["a tool's concurrency holds across batches that run together", { concurrency: 2 }, {}, 2],
  ["the option concurrency holds within each batch", {}, { concurrency: 2 }, 4],
  ["the strategy sequential runs one call of a batch at a time", {}, { strategy: "sequential" }, 2],
])("%s", async (_, settings, options, expected) => {
  useFakeTimers();
  let [running, most] = [0, 0];
  const run = async () => {
    most = Math.max(most, ++running);
    await new Promise((resolve) => setTimeout(resolve, 100));
    running--;
  };
  const act = tool({ ...settings, run });
  const both = ["abc", "def"].map((hosts) => texts(acting(...hosts), { tools: [act], ...options }));
  await vi.runAllTimersAsync();
  expect([(await Promise.all(both)).flat().length, most]).toEqual([6, expected]);
});

test("a tool's rate holds from one batch to the next", async () => {
  useFakeTimers();
  const start = performance.now();
  const act = tool({ rate: "2/min", run: () => Math.round((performance.now() - start) / 60_000) });
  const minutes = (async () => [
    await texts(acting("a", "b", "c"), { tools: [act] }),
    await texts(acting("d", "e"), { tools: [act] }),
  ])();
  await vi.runAllTimersAsync();
  expect((await minutes).join(" ")).toBe("0,0,1 1,2");
});

test("conflicting calls of batches that run together do not overlap, and a tool may run a batch of its own", async () => {
  let count = 0;
  const add = tool({
    async run() {
      const before = count;
      await new Promise(setImmediate);
      count = before + 1;
    },
  });
  const outer = tool({ run: () => texts(acting("a"), { tools: [add] }) });
  await Promise.all([add, add, outer, add].map((it) => texts(acting("a"), { tools: [it] })));
  expect(count).toBe(4);
});

const pause = (seconds) => new Promise((resolve) => setTimeout(resolve, seconds * 1000));

test("max_failures stops the calls that wait for slots which another batch holds", async () => {
  useFakeTimers();
  const run = vi.fn(({ host }) => (host.startsWith("slow") ? pause(5) : pause(1).then(() => JSON.parse("{"))));
  const tools = [tool({ concurrency: 5, max_failures: 1, run })];
  void texts(acting("slow1", "slow2", "slow3", "slow4"), { tools });
  await vi.advanceTimersByTimeAsync(10);
  const results = texts(acting(..."abcde"), { tools });
  await vi.runAllTimersAsync();
  expect((await results).slice(1)).toEqual(Array(4).fill(expect.stringContaining("reached its limit of 1 failed")));
  expect(run).toHaveBeenCalledTimes(5);
});

test("the calls that max_failures skips do not wait for the rate", async () => {
  const tools = [tool({ rate: "1/h", max_failures: 1, run: () => JSON.parse("{") })];
  expect((await texts(acting(..."abc"), { tools }))[2]).toContain("reached its limit");
});

test.each([
  ["its slot, until it ends", { concurrency: 1 }, "b", 5, "a,a ended,b"],
  ["its slot, and later calls are skipped if it does not end", { concurrency: 1 }, "b", 60, "a,skipped,a ended"],
  ["what it writes, until it ends", {}, "a", 5, "a,a ended,a"],
  ["what it writes, and later calls are skipped if it does not end", {}, "a", 60, "a,skipped,a ended"],
  ["nothing else", { concurrency: 2 }, "b", 5, "a,b,a ended"],
])("a call that outlives its time-out keeps %s", async (_, settings, next, seconds, expected) => {
  useFakeTimers();
  const log = [];
  const run = ({ host }) => log.push(host) === 1 && pause(seconds).then(() => log.push("a ended"));
  const tools = [tool({ ...settings, timeout_s: 1, run })];
  void (async () => {
    await texts(acting("a"), { tools });
    const [result] = await texts(acting(next), { tools });
    if (result.startsWith("Not executed: an earlier act call timed out")) log.push("skipped");
  })();
  await vi.runAllTimersAsync();
  expect(log.join()).toBe(expected);
});

test("an abort ends the wait for a rate, and leaves no timer", async () => {
  useFakeTimers();
  const tools = [tool({ rate: "1/h" })];
  for (const hosts of [["a", "b"], ["c"]]) {
    const stop = new AbortController();
    const results = texts(acting(...hosts), { tools, signal: stop.signal });
    await vi.advanceTimersByTimeAsync(1000);
    stop.abort();
    await vi.advanceTimersByTimeAsync(1000);
    expect((await results).at(-1)).toMatch(/^Not executed: .*interrupted/);
    expect(vi.getTimerCount()).toBe(0);
  }
  expect(tools[0].run).toHaveBeenCalledOnce();
});

test("an abort reaches a running action, reports how it really ended, and starts no other", async () => {
  useFakeTimers();
  const stop = new AbortController();
  const run = async (_, { signal }) => {
    stop.abort();
    await new Promise((resolve) => setTimeout(resolve, 5000));
    return `finished, and was told: ${signal.aborted}`;
  };
  const results = texts(acting("a", "a"), { tools: [tool({ run })], signal: stop.signal });
  await vi.runAllTimersAsync();
  expect(await results).toEqual(["finished, and was told: true", "Not executed: the user interrupted the turn."]);
});

test("an abort does not wait for approve, and an earlier abort runs nothing", async () => {
  const [stop, act] = [new AbortController(), tool()];
  const options = { tools: [act], signal: stop.signal };
  const interrupted = ["Not executed: the user interrupted the turn."];
  expect(await texts(acting("a"), { ...options, approve: () => new Promise(() => stop.abort()) })).toEqual(interrupted);
  expect(await texts(acting("a"), options)).toEqual(interrupted);
  expect(act.run).not.toHaveBeenCalled();
});

test("a time-out aborts the call's signal, and the result says whether the call stopped", async () => {
  useFakeTimers();
  const run = ({ host }, { signal }) =>
    new Promise((resolve) => host === "a" && signal.addEventListener("abort", resolve));
  const results = texts(acting("a", "b"), { tools: [tool({ timeout_s: 3, run })] });
  await vi.runAllTimersAsync();
  expect(await results).toEqual([
    "Timed out after 3 s. It may have done part of its work.",
    "Timed out after 3 s. It did not stop, and may still be running.",
  ]);
});

test.each([
  [[tool(), tool()], "Two tools are named act"],
  [[{ name: "act" }], "tools[0] must be made with defineTool"],
  [[tool({ name: "재시작" })], "name: a tool's name has up to 64 ASCII letters"],
  [[tool({ each: "hosts" })], "each: there is no input named hosts. Did you mean host?"],
  [[tool({ write: [] })], "write: unknown key. Did you mean writes?"],
  [[tool({ rate: "fast" })], "rate: write a rate as 5/s"],
  [
    [tool({ strict: true, input: { host: { type: "string", minLength: 1 } } })],
    "cannot be strict, because its input has",
  ],
  [Array.from({ length: 21 }, (_, index) => tool({ name: `t${index}`, strict: true })), "21 strict tools"],
])("a faulty list of tools is refused with its cause (%#)", (tools, message) => {
  expect(() => toolParams(tools)).toThrow(message);
});

test.each([
  [acting("a"), { tools: [], aprove: () => true }, "aprove: unknown key. Did you mean approve?"],
  [acting("a"), { tools: [], approve: true }, "approve: must be a function."],
  [acting("a"), { tools: [], concurrency: 0 }, "concurrency: must be above 0."],
  [acting("a"), {}, "tools: is missing."],
  [acting("a").content, { tools: [] }, "reply: expected keys and values, got a list."],
  [Promise.resolve(acting("a")), { tools: [] }, "reply.content: is missing."],
])("faulty arguments are refused with their cause (%#)", async (reply, options, message) => {
  await expect(runBatch(reply, options)).rejects.toThrow(message);
});

test("a tool with a footprint function is described as overlapping, except on a shared resource", () => {
  const computed = tool({ writes: undefined, footprint: ({ host }) => ({ writes: [`host:${host}`] }), concurrency: 5 });
  expect(toolParams([computed])[0].description).toMatch(
    /\nCalls that share a resource run in order.* Its other calls overlap.* Limits: 5 at a time\.$/,
  );
});
