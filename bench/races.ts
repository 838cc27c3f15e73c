// Start-up and single batches, beside the peers. Every call is approved beforehand.
import type { ScriptedCall } from "../fixtures/server/index.ts";
import { type Calls, type Contestant, each, type Field } from "./contestants.ts";
import { type Outcome, runHeat } from "./heat.ts";
import { anyFailed, textOf, times } from "./model.ts";
import { cellsOf, takeTurns } from "./rounds.ts";
import { median, megabytes, milliseconds, type Report, table, whole, wrongOf } from "./table.ts";

const headerOf = (first: string, field: readonly Contestant[]): string[] => [first, ...field.map(({ name }) => name)];

/** Our median over a peer's. It is not a number if either did not run. */
function ratioTo(peer: Contestant["family"], field: readonly Contestant[], columns: readonly number[][]): number {
  const medianOf = (wanted: string): number =>
    median(columns[field.findIndex(({ family }) => family === wanted)] ?? []);
  return medianOf("ours") / medianOf(peer);
}

export async function raceStartup({ approved }: Field): Promise<Report> {
  const outcomes = await takeTurns(
    approved,
    () => 7,
    (contestant) => runHeat(contestant, { sampleMemory: true, script: () => [] }),
  );
  const columnsOf = (key: "toFirstRequestMs" | "peakMb" | "firstRequestBytes"): number[][] =>
    outcomes.map((rounds) => rounds.map((outcome) => outcome[key]));
  const [starts, peaks] = [columnsOf("toFirstRequestMs"), columnsOf("peakMb")];
  const rows = [
    ["From start to the first request", ...cellsOf(starts, (values) => milliseconds(median(values)))],
    ["Peak memory of a run with no calls", ...cellsOf(peaks, (values) => megabytes(median(values)))],
    ["Bytes in the first request", ...cellsOf(columnsOf("firstRequestBytes"), (values) => whole(median(values)))],
  ];
  return {
    tables: [table(headerOf("Measured", approved), rows)],
    targets: [
      { label: "Our start-up over Claude Code's", ratio: ratioTo("claude", approved, starts), most: 1 },
      { label: "Our memory over Claude Code's", ratio: ratioTo("claude", approved, peaks), most: 0.75 },
    ],
  };
}

const SLOW = { "slow.sh": '#!/bin/sh\nsleep 0.5\necho "value of $1"\n' };
const keys = (count: number): string[] => times(count, (n) => `k${n}`);

/** Runs batches of slow.sh and returns their times. It throws unless every batch gave all its values, in order. */
async function timeBatches(
  contestant: Contestant,
  counts: number[],
  make: (calls: Calls, keys: string[]) => ScriptedCall[],
) {
  const { batches } = await runHeat(contestant, {
    files: SLOW,
    script: (calls) => counts.map((count) => make(calls, keys(count))),
  });
  return batches.map(({ ms, results }, index) => {
    const values = textOf(results).match(/(?<=value of )k\d+/g);
    if (anyFailed(results) || values?.join() !== keys(counts[index] ?? 0).join())
      throw new Error(`A batch gave wrong results: ${textOf(results).slice(0, 300)}`);
    return ms;
  });
}

const commands = (access: "read" | "write") => (calls: Calls, keys: string[]) =>
  keys.map((key) => calls.shell(`./slow.sh ${key}`, access));

const nth = (columns: readonly number[][][], index: number): number[][] =>
  columns.map((rounds) => rounds.map((batches) => batches[index] ?? Number.NaN));

const timeRow = (label: string, columns: readonly number[][]): string[] => [
  label,
  ...cellsOf(columns, (values) => milliseconds(median(values))),
];

export async function raceChecks({ approved }: Field): Promise<Report> {
  const columns = await takeTurns(
    approved,
    // Claude Code runs these one at a time, so each of its rounds is long and they all come out alike.
    ({ family }) => (family === "claude" ? 1 : 7),
    (contestant) => timeBatches(contestant, [1, 32], commands("read")),
  );
  const rows = [timeRow("The first read command", nth(columns, 0)), timeRow("32 read commands", nth(columns, 1))];
  const ratio = ratioTo("sdk", approved, nth(columns, 1));
  return {
    tables: [table(headerOf("Commands of 0.5 s", approved), rows)],
    targets: [{ label: "32 read commands over the SDK runner's", ratio, most: 1.35 }],
  };
}

export async function raceEach({ approved }: Field): Promise<Report> {
  const field = approved.filter(({ family }) => family === "ours" || family === "sdk");
  const rounds = await takeTurns(
    field,
    () => 7,
    (contestant) =>
      timeBatches(contestant, [1, 32], (calls, keys) =>
        contestant.family === "ours" ? [each('./slow.sh "$1"', keys)] : commands("write")(calls, keys),
      ),
  );
  const columns = nth(rounds, 1);
  return {
    tables: [table(headerOf("Commands of 0.5 s", field), [timeRow("32 write commands, ours with `each`", columns)])],
    targets: [{ label: "32 runs of `each` over the SDK runner's", ratio: ratioTo("sdk", field, columns), most: 1.1 }],
  };
}

export async function raceWrites({ approved }: Field): Promise<Report> {
  const columns = await takeTurns(
    approved,
    () => 1,
    (contestant) => timeBatches(contestant, [1, 8], commands("write")),
  );
  return { tables: [table(headerOf("Commands of 0.5 s", approved), [timeRow("8 write commands", nth(columns, 1))])] };
}

interface OrderedBatch {
  readonly label: string;
  calls(calls: Calls): ScriptedCall[];
  /** `saw` tells whether the call with this index succeeded with this text. */
  isRight(outcome: Outcome, saw: (index: number, text: string) => boolean): boolean;
}

const ORDERED: readonly OrderedBatch[] = [
  {
    label: "Write a file, then read it",
    calls: ({ write, read }) => [write("new", "NEW\n"), read("new")],
    isRight: (_, saw) => saw(1, "NEW"),
  },
  {
    label: "Write a script, then run it",
    calls: ({ write, shell }) => [write("made.sh", "echo RAN\n"), shell("sh made.sh")],
    isRight: (_, saw) => saw(1, "RAN"),
  },
  {
    label: "Run a command, then read its file",
    calls: ({ shell, read }) => [shell("sleep 0.2; echo MADE > late"), read("late")],
    isRight: (_, saw) => saw(1, "MADE"),
  },
  {
    label: "Make three edits to one file",
    calls: ({ edit }) => ["one", "two", "three"].map((word) => edit("words", word, word.toUpperCase())),
    isRight: ({ file }) => file("words") === "ONE TWO THREE\n",
  },
  {
    label: "Read a file, then overwrite it",
    calls: ({ read, write }) => [read("old"), write("old", "NEW\n")],
    isRight: ({ file }, saw) => saw(0, "OLD") && file("old") === "NEW\n",
  },
  {
    label: "Make four commits",
    calls: ({ shell }) => times(4, (n) => shell(`git add f${n} && git commit -m f${n}`)),
    isRight: ({ git }) =>
      git("log", "--format=%s", "--name-only").split(/\s+/).join(" ").trim() === "f3 f3 f2 f2 f1 f1 f0 f0 base",
  },
  {
    label: "Deploy only if an edit succeeded",
    calls: ({ edit, shell }) => [edit("words", "not in the file", "x"), shell("touch deployed")],
    isRight: ({ file }) => file("deployed") === undefined,
  },
];

async function judgeOrder(contestant: Contestant): Promise<boolean[]> {
  const outcome = await runHeat(contestant, {
    files: { words: "one two three\n", old: "OLD\n", f0: "0", f1: "1", f2: "2", f3: "3" },
    // The first batch is there because some agents refuse to change a file that they have not read.
    script: (calls) => [[calls.read("words"), calls.read("old")], ...ORDERED.map((batch) => batch.calls(calls))],
  });
  return ORDERED.map(({ isRight }, batch) =>
    isRight(outcome, (index, text) => {
      const result = outcome.batches[batch + 1]?.results[index];
      return !!result && !result.isError && result.text.includes(text);
    }),
  );
}

export async function raceOrder({ approved }: Field): Promise<Report> {
  const columns = await takeTurns(approved, () => 5, judgeOrder);
  const rows = ORDERED.map(({ label }, batch) => [
    label,
    ...cellsOf(columns, (rounds) => wrongOf(rounds.filter((verdicts) => !verdicts[batch]).length, rounds.length)),
  ]);
  return { tables: [table(headerOf("Wrong results", approved), rows)] };
}
