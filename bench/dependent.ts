import fc from "fast-check";
import type { Race } from "./races.ts";

const FILES = 20;

// It reads before its pause and writes after it, so any overlap with a conflicting step shows in the files.
const STEP =
  '#!/bin/sh\nread -r a < "$2"\nread -r b < "$3"\nsleep "$1"\necho $(((a * 31 + b * 17 + $4) % 1000003)) > "$3"\n';

/** 50 script calls of 50 to 500 ms, each reading one file and updating another, drawn with the round as the seed. */
export function dependentBatch(round: number): ReturnType<Race["heat"]> {
  const file = fc.nat(FILES - 1);
  const steps = fc.sample(fc.noBias(fc.record({ ms: fc.integer({ min: 50, max: 500 }), from: file, to: file })), {
    seed: round + 1,
    numRuns: 50,
  });

  const expected = Array.from({ length: FILES }, (_, n) => n);
  const ends: number[] = [];
  for (const [index, { ms, from, to }] of steps.entries()) {
    expected[to] = ((expected[from] ?? 0) * 31 + (expected[to] ?? 0) * 17 + index) % 1_000_003;
    const waits = ends.filter(
      (_, earlier) => [from, to].includes(steps[earlier]?.to ?? -1) || steps[earlier]?.from === to,
    );
    ends.push(Math.max(0, ...waits) + ms);
  }

  return {
    files: { "step.sh": STEP, ...Object.fromEntries(expected.map((_, n) => [`d${n}`, `${n}\n`])) },
    userTools: true,
    replies: ({ shell, step }) => [
      { calls: [shell("./step.sh 0 d0 warm 0 2>/dev/null; true")] },
      {
        calls: steps.map(
          ({ ms, from, to }, n) =>
            step?.({ seconds: ms / 1000, from: `d${from}`, to: `d${to}`, n }) ??
            shell(`./step.sh ${ms / 1000} d${from} d${to} ${n}`),
        ),
      },
    ],
    judge: ({ batches: [, batch], file }) => ({
      "50 random dependent scripts, % of the critical path": !!batch && (100 * batch.ms) / Math.max(...ends),
      "50 random dependent scripts, the files that they leave": expected.every(
        (value, n) => file(`d${n}`) === `${value}\n`,
      ),
    }),
  };
}
