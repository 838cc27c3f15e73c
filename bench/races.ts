import type { Calls } from "./contestants.ts";
import { dependentBatch } from "./dependent.ts";
import type { Heat, Outcome } from "./heat.ts";

/** A number is a time or a size, of which the median is shown. A boolean says whether the result was right. */
export type Marks = Record<string, number | boolean>;

export interface Race {
  readonly rounds: number;
  heat(round: number): Heat & { judge(outcome: Outcome): Marks };
}

export const times = <T>(count: number, make: (index: number) => T): T[] =>
  Array.from({ length: count }, (_, index) => make(index));

/** Whether a batch gave `count` results, none an error and each with the text expected of it. */
export function gave(
  batch: Outcome["batches"][number] | undefined,
  count: number,
  expected: (index: number) => string,
): boolean {
  return (
    batch?.results.length === count &&
    batch.results.every(({ isError, text }, index) => !isError && text.includes(expected(index)))
  );
}

const SLOW = { "slow.sh": '#!/bin/sh\nsleep 0.5\necho "value of $1"\n' };
const value = (index: number): string => `value of k${index}`;

/** One call, which also warms up, and then 32 at once. A time counts only if every result is right. */
const thirtyTwo = (
  label: string,
  make: (calls: Calls, key: string) => ReturnType<Calls["read"]>,
  userTools = false,
): Race => ({
  rounds: 5,
  heat: () => ({
    files: SLOW,
    userTools,
    replies: (calls) => [1, 32].map((count) => ({ calls: times(count, (n) => make(calls, `k${n}`)) })),
    judge: ({ batches: [one, many] }) => ({
      [`1 ${label} of 0.5 s, ms`]: gave(one, 1, value) && (one?.ms ?? false),
      [`32 ${label}s of 0.5 s, ms`]: gave(many, 32, value) && (many?.ms ?? false),
    }),
  }),
});

export const RACES: Record<string, Race> = {
  startup: {
    rounds: 15,
    heat: () => ({
      replies: () => [],
      judge: (outcome) => ({
        "Spawn to first request, ms": outcome.toFirstRequestMs,
        "A whole trivial run, ms": outcome.wholeMs,
        "First request, bytes": outcome.firstRequestBytes,
      }),
    }),
  },
  memory: {
    rounds: 5,
    heat: () => ({
      sampleMemory: true,
      replies: () => [],
      judge: ({ peakMb }) => ({ "Peak memory of a trivial run, MB": peakMb }),
    }),
  },
  mcp: thirtyTwo("MCP call", (calls, key) => calls.lookup(key), true),
  scripts: thirtyTwo("script call", (calls, key) => calls.script(key), true),
  checks: thirtyTwo("read command", (calls, key) => calls.shell(`./slow.sh ${key}`, "read")),
  cold: {
    rounds: 5,
    heat: () => ({
      files: SLOW,
      replies: ({ shell }) => [{ calls: times(32, (n) => shell(`./slow.sh k${n}`, "read")) }],
      judge: ({ batches: [batch] }) => ({
        "32 read commands of 0.5 s as a process's first calls, ms": gave(batch, 32, value) && (batch?.ms ?? false),
      }),
    }),
  },
  each: {
    rounds: 5,
    heat: () => ({
      files: SLOW,
      replies({ shell, each }) {
        const keys = times(32, (n) => `k${n}`);
        const calls = each ? [each('./slow.sh "$1"', keys)] : keys.map((key) => shell(`./slow.sh ${key}`));
        return [{ calls: [shell("./slow.sh k0")] }, { calls }];
      },
      judge({ batches: [, batch] }) {
        const values = batch?.results.flatMap(({ isError, text }) =>
          isError ? [] : (text.match(/value of k\d+/g) ?? []),
        );
        return { "32 runs of one each, ms": values?.join() === times(32, value).join() && (batch?.ms ?? false) };
      },
    }),
  },
  writes: {
    rounds: 3,
    heat: () => ({
      files: SLOW,
      replies: (calls) => [{ calls: times(8, (n) => calls.shell(`./slow.sh k${n}`)) }],
      judge: ({ batches: [batch] }) => ({
        "8 write commands of 0.5 s, ms": gave(batch, 8, value) && (batch?.ms ?? false),
      }),
    }),
  },
  reads: {
    rounds: 9,
    heat: () => ({
      files: Object.fromEntries(times(200, (n) => [`r${n}.txt`, `text of file ${n}.\n`.repeat(10)])),
      replies: (calls) => [{ calls: [calls.read(".git/HEAD")] }, { calls: times(200, (n) => calls.read(`r${n}.txt`)) }],
      judge: ({ batches: [, batch] }) => ({
        "200 file reads, ms": gave(batch, 200, (n) => `text of file ${n}.`) && (batch?.ms ?? false),
      }),
    }),
  },
  early: {
    rounds: 3,
    heat: () => ({
      userTools: true,
      files: Object.fromEntries(times(6, (n) => [`r${n}`, value(n)])),
      replies: (calls) => [
        { calls: [calls.lookup("k0"), calls.read("r0")] },
        { calls: times(6, (n) => (n === 0 ? calls.lookup("k0") : calls.read(`r${n}`))), gapMs: 300 },
      ],
      judge: ({ batches: [, batch] }) => ({
        "A slow read early in a streamed reply, % of the stream's length":
          gave(batch, 6, value) && !!batch && (100 * batch.fromStartMs) / batch.streamMs,
      }),
    }),
  },
  dependent: { rounds: 5, heat: dependentBatch },
  order: {
    rounds: 10,
    heat: () => ({
      files: { words: "one two three\n", old: "OLD\n", f0: "0", f1: "1", f2: "2", f3: "3" },
      replies: ({ read, write, edit, shell }) =>
        [
          // Some agents refuse to change a file that they have not read.
          [read("words"), read("old")],
          [write("new", "NEW\n"), read("new")],
          [write("made.sh", "echo RAN\n"), shell("sh made.sh")],
          [shell("sleep 0.2; echo MADE > late"), read("late")],
          ["one", "two", "three"].map((word) => edit("words", word, word.toUpperCase())),
          [read("old"), write("old", "NEW\n")],
          times(4, (n) => shell(`git add f${n} && git commit -m f${n}`)),
          [edit("words", "not in the file", "x"), shell("touch deployed")],
        ].map((calls) => ({ calls })),
      judge({ batches, file, git }) {
        const saw = (batch: number, index: number, text: string): boolean => {
          const result = batches[batch]?.results[index];
          return !!result && !result.isError && result.text.includes(text);
        };
        return {
          "Write a file, read it": saw(1, 1, "NEW"),
          "Write a script, run it": saw(2, 1, "RAN"),
          "A command writes a file, read it": saw(3, 1, "MADE"),
          "Three edits to one file": file("words") === "ONE TWO THREE\n",
          "Read a file, overwrite it": saw(5, 0, "OLD") && file("old") === "NEW\n",
          "Four times git add and commit":
            git("log", "--format=%s", "--name-only").split(/\s+/).join(" ").trim() === "f3 f3 f2 f2 f1 f1 f0 f0 base",
          "A failed edit holds back the deploy after it": batches.length === 8 && file("deployed") === undefined,
        };
      },
    }),
  },
};
