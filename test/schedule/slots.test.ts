import { afterEach, expect, test, vi } from "vitest";
import { Slots } from "../../src/schedule/slots.ts";

afterEach(() => vi.useRealTimers());

test("a rate limit spaces one tool's calls and holds up no other tool", async () => {
  vi.useFakeTimers();
  const slots = new Slots(() => 2);
  const start = performance.now();
  const started = [];
  const take = async (tool, rank, limits?) => {
    (await slots.take({ rank, tool, limits }))();
    started.push([tool, Math.round((performance.now() - start) / 1000)]);
  };
  for (const rank of [0, 1, 2, 3, 4]) void take("slow", rank, { rate: { calls: 2, perMs: 1000 } });
  void take("other", 5);
  await vi.runAllTimersAsync();
  expect(started.join(" ")).toBe("slow,0 slow,0 other,0 slow,1 slow,1 slow,2");
});
