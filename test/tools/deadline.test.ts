import { afterEach, expect, test, vi } from "vitest";
import { deadline } from "../../tools/common/deadline.ts";

afterEach(() => vi.useRealTimers() && vi.restoreAllMocks());

test.each([
  ["on time acts at once", 0, 1],
  ["that a suspension has made late first leaves time to hear of the work", 60_000, 0],
])("a deadline %s", (_, lateMs, calls) => {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout"] });
  const [now, act] = [vi.spyOn(performance, "now").mockReturnValue(0), vi.fn()];
  deadline(5000, act);
  now.mockReturnValue(5000 + lateMs);
  vi.advanceTimersByTime(5001);
  expect(act).toHaveBeenCalledTimes(calls);
  vi.advanceTimersByTime(5000);
  expect(act).toHaveBeenCalledTimes(1);
});
