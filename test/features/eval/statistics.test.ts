import fc from "fast-check";
import { expect, test } from "vitest";
import { criticalT, estimateDifference, estimateMean, estimateRate } from "../../../src/features/eval/summary.ts";

test.each([
  [1, 0.05, 12.706],
  [2, 0.05, 4.303],
  [9, 0.05, 2.262],
  [30, 0.01, 2.75],
])("Student's t with %i degrees of freedom at %f is the tabulated %f", (freedom, alpha, t) => {
  expect(criticalT(freedom, alpha)).toBeCloseTo(t, 3);
});

test("a mean has Student's interval, and one case has none", () => {
  expect(estimateMean([2, 3, 4]).interval).toEqual([expect.closeTo(0.516, 3), expect.closeTo(5.484, 3)]);
  expect([estimateMean([2]), estimateRate([1], 50), estimateDifference([1], 0.05)].map((it) => it.interval)).toEqual([
    null,
    null,
    null,
  ]);
});

test("repeats that always agree add no confidence", () => {
  const rates = [1, 1, 1, 1, 1, 1, 1, 1, 0, 0];
  expect(estimateRate(rates, 10).interval).toEqual([expect.closeTo(0.49, 2), expect.closeTo(0.943, 3)]);
  expect(estimateRate(rates, 1000)).toEqual(estimateRate(rates, 10));
  expect(estimateRate(Array(10).fill(1), 1000).interval).toEqual([expect.closeTo(0.722, 3), 1]);
});

test("three cases settle no comparison, and ten that all agree do", () => {
  expect(estimateDifference([1, 1, 1], 0.05).interval[0]).toBeLessThan(0);
  expect(estimateDifference(Array(10).fill(1), 0.05).interval[0]).toBeGreaterThan(0);
});

// Each kind of suite draws its cases' true rates from these, with equal chances.
test.each([[[0, 1]], [[0.5]], [[1, 1, 1, 0.2]], [[0.9, 0.6, 0.1]]])(
  "intervals hold their level when cases have the rates %j",
  (kinds) => {
    const [numbers] = fc.sample(fc.noBias(fc.infiniteStream(fc.nat(99_999))), { seed: 6, numRuns: 1 });
    const random = () => numbers.next().value / 100_000;
    const observed = (rate) => Array.from({ length: 5 }, random).filter((it) => it < rate).length / 5;
    const truth = kinds.reduce((a, b) => a + b) / kinds.length;
    const covers = ({ interval: [low, high] }, value) => Number(low <= value && value <= high);
    for (const cases of [5, 20]) {
      const draw = () => Array.from({ length: cases }, () => observed(kinds[Math.floor(random() * kinds.length)]));
      let [rates, ties] = [0, 0];
      for (let suite = 0; suite < 300; suite++) {
        const [a, b] = [draw(), draw()];
        rates += covers(estimateRate(a, cases * 5), truth);
        ties += covers(
          estimateDifference(
            a.map((rate, index) => rate - b[index]),
            0.05,
          ),
          0,
        );
      }
      expect(Math.min(rates, ties) / 300).toBeGreaterThan(0.92);
    }
  },
);
