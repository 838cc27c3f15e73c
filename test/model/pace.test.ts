import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { startServer } from "../../fixtures/server/index.ts";
import { createClient, endpointOf } from "../../src/model/client.ts";
import { Pace } from "../../src/model/pace.ts";
import { streamingModel } from "../../src/model/streaming.ts";
import { RATE_LIMITED } from "../support/map.ts";

afterEach(() => vi.useRealTimers());

/** Queues requests, and counts those that have been let through. */
function crowd(pace, size) {
  if (!vi.isFakeTimers()) vi.useFakeTimers();
  let entered = 0;
  for (let index = 0; index < size; index++) pace.enter(new AbortController().signal).then(() => entered++);
  return async (ms = 0) => {
    await vi.advanceTimersByTimeAsync(ms);
    return entered;
  };
}

test("until a reply has begun, requests go one at a time", async () => {
  const pace = new Pace();
  const entered = crowd(pace, 5);
  expect(await entered()).toBe(1);
  pace.leave(false);
  expect(await entered()).toBe(2);
  pace.warm();
  expect(await entered()).toBe(5);
});

test("a burst of 429s pauses everything, halves the flight once, and successes widen it again", async () => {
  const pace = new Pace();
  pace.warm();
  await crowd(pace, 8)();
  for (let index = 0; index < 8; index++) {
    pace.slow(1000);
    pace.leave(false);
  }
  const entered = crowd(pace, 50);
  expect([await entered(990), await entered(20)]).toEqual([0, 4]);
  for (let index = 0; index < 5; index++) pace.leave(true);
  expect((await entered()) - 5).toBe(5);
});

test("a request that is aborted while it waits takes no place", async () => {
  const [pace, leaver] = [new Pace(), new AbortController()];
  await pace.enter(new AbortController().signal);
  const left = pace.enter(leaver.signal);
  const entered = crowd(pace, 1);
  leaver.abort("gone");
  await expect(left).rejects.toBe("gone");
  pace.leave(false);
  expect(await entered()).toBe(1);
});

test("a pause keeps the process alive only while a request waits for it", async () => {
  const timers = () => process.getActiveResourcesInfo().filter((kind) => kind === "Timeout").length;
  const [pace, leaver, before] = [new Pace(), new AbortController(), timers()];
  pace.slow(60_000);
  const idle = timers();
  const left = pace.enter(leaver.signal);
  const waiting = timers();
  leaver.abort("gone");
  expect([idle, waiting, timers()]).toEqual([before, before + 1, before]);
  await expect(left).rejects.toBe("gone");
});

test.each([
  [true, "fulfilled"],
  [false, "rejected"],
])("ten 429s in a row, with others getting through: %s, leave a request %s", async (othersPass, status) => {
  const pace = new Pace();
  const server = await startServer((_, index) => {
    if (othersPass) pace.replies++;
    return index < 10 ? RATE_LIMITED(1) : "ok";
  });
  onTestFinished(() => server.close());
  const model = streamingModel(endpointOf(createClient({ baseUrl: server.url, apiKey: "dummy" })), pace);
  const body = { model: "claude-opus-5", max_tokens: 9, messages: [{ role: "user", content: "hi" }] };
  const [settled] = await Promise.allSettled([model.send(body, { signal: new AbortController().signal, emit() {} })]);
  expect(settled.status).toBe(status);
});
