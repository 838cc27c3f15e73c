import { expect, test } from "vitest";
import { progressLine } from "../../../src/features/map/progress.ts";

const stats = { total: 2000, ended: 500, failed: 3, cost: 1.5, perSecond: 12.5, inBatches: 0 };

test("the bar shows the count, failures, rate, cost and time left", () => {
  expect(progressLine(stats)).toBe("█████░░░░░░░░░░░░░░░ 500/2,000 rows, 3 failed, 12.5/s, $1.50, 2m 0s left");
});

test("the line never outgrows the terminal", () => {
  for (let width = 1; width < 90; width++) expect(progressLine(stats, width).length).toBeLessThanOrEqual(width);
});

test("while batches run, no time is promised", () => {
  expect(progressLine({ ...stats, inBatches: 1500 })).toMatch(/3 failed, \$1.50, 1,500 requests in batches$/);
});
