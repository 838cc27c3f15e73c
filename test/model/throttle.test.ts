import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { startServer } from "../../fixtures/server/index.ts";
import { createClient, endpointOf } from "../../src/model/client.ts";
import { RequestThrottle, streamingModel } from "../../src/model/streaming.ts";
import { RATE_LIMITED } from "../support/map.ts";

afterEach(() => vi.useRealTimers());

/** Queues requests, and counts those that have been let through. */
function crowd(throttle, size) {
  if (!vi.isFakeTimers()) vi.useFakeTimers();
  let entered = 0;
  for (let index = 0; index < size; index++) throttle.enter(new AbortController().signal).then(() => entered++);
  return async (ms = 0) => {
    await vi.advanceTimersByTimeAsync(ms);
    return entered;
  };
}

test("until a reply has begun, requests go one at a time", async () => {
  const throttle = new RequestThrottle();
  const entered = crowd(throttle, 5);
  expect(await entered()).toBe(1);
  throttle.leave(false);
  expect(await entered()).toBe(2);
  throttle.warm();
  expect(await entered()).toBe(5);
});

test("a burst of 429s pauses everything, halves the flight once, and successes widen it again", async () => {
  const throttle = new RequestThrottle();
  throttle.warm();
  await crowd(throttle, 8)();
  for (let index = 0; index < 8; index++) {
    throttle.slow(1000);
    throttle.leave(false);
  }
  const entered = crowd(throttle, 50);
  expect([await entered(990), await entered(20)]).toEqual([0, 4]);
  for (let index = 0; index < 5; index++) throttle.leave(true);
  expect((await entered()) - 5).toBe(5);
});

test("a request that is aborted while it waits takes no place", async () => {
  const [throttle, leaver] = [new RequestThrottle(), new AbortController()];
  await throttle.enter(new AbortController().signal);
  const left = throttle.enter(leaver.signal);
  const entered = crowd(throttle, 1);
  leaver.abort("gone");
  await expect(left).rejects.toBe("gone");
  throttle.leave(false);
  expect(await entered()).toBe(1);
});

test("a pause keeps the process alive only while a request waits for it", async () => {
  const timers = () => process.getActiveResourcesInfo().filter((kind) => kind === "Timeout").length;
  const [throttle, leaver, before] = [new RequestThrottle(), new AbortController(), timers()];
  throttle.slow(60_000);
  const idle = timers();
  const left = throttle.enter(leaver.signal);
  const waiting = timers();
  leaver.abort("gone");
  expect([idle, waiting, timers()]).toEqual([before, before + 1, before]);
  await expect(left).rejects.toBe("gone");
});

test.each([
  [true, "fulfilled"],
  [false, "rejected"],
])("ten 429s in a row, with others getting through: %s, leave a request %s", async (othersPass, status) => {
  const throttle = new RequestThrottle();
  const server = await startServer((_, index) => {
    if (othersPass) throttle.replies++;
    return index < 10 ? RATE_LIMITED(1) : "ok";
  });
  onTestFinished(() => server.close());
  const model = streamingModel(endpointOf(createClient({ baseUrl: server.url, apiKey: "dummy" })), throttle);
  const body = { model: "claude-opus-5", max_tokens: 9, messages: [{ role: "user", content: "hi" }] };
  const [settled] = await Promise.allSettled([model.send(body, { signal: new AbortController().signal, emit() {} })]);
  expect(settled.status).toBe(status);
});
