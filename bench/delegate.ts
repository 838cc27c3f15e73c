// Our tasks beside Claude Code's sub-agents: what six cost beside one, and whether they lose each other's edits.
import type { ScriptedCall } from "../fixtures/server/index.ts";
import type { Calls, Contestant, Field } from "./contestants.ts";
import { type Heat, type Outcome, runHeat } from "./heat.ts";
import { anyFailed, type Conversation, type Conversations, type Pace, promptFor, textOf, times } from "./model.ts";
import { cellsOf, takeTurns } from "./rounds.ts";
import { median, megabytes, type Report, seconds, table, wrongOf } from "./table.ts";

/**
 * A reply spends most of its time streaming, but the wait for its first event is not small. The wait counts against
 * us, because our other tasks hold back their first requests until the first task's reply has begun.
 */
const PACE: Pace = { waitMs: 150, streamMs: 350 };
const TASKS = 6;

type Part = (calls: Calls, index: number) => Conversation;

function delegating(calls: Calls, count: number, part: Part): Conversations {
  const names = times(count, (index) => `part-${index}`);
  function* main(): Conversation {
    return textOf(yield calls.delegate(names.map(promptFor), "write"));
  }
  return { main: main(), ...Object.fromEntries(names.map((name, index) => [name, part(calls, index)])) };
}

const OWN_FILES = Object.fromEntries(
  times(TASKS, (index) =>
    times(3, (n) => [`part${index}/file${n}.txt`, `status: old\n${"A line.\n".repeat(200)}`]),
  ).flat(),
);

/** Five replies, on files that no other task touches. */
function* workAlone({ read, edit }: Calls, index: number): Conversation {
  const path = (n: number): string => `part${index}/file${n}.txt`;
  for (const calls of [[read(path(0))], [read(path(1)), read(path(2))], [edit(path(0), "old", "new")], [read(path(0))]])
    if (anyFailed(yield calls)) return "A call failed.";
  return `finished ${index}`;
}

async function runAlone(contestant: Contestant, count: number, script: Heat["script"]): Promise<Outcome> {
  const outcome = await runHeat(contestant, { files: OWN_FILES, pace: PACE, sampleMemory: true, script });
  const isDone = (index: number): boolean =>
    outcome.answer.includes(`finished ${index}`) && !!outcome.file(`part${index}/file0.txt`)?.includes("status: new");
  if (!times(count, isDone).every(Boolean)) throw new Error(`Not every task finished. ${outcome.answer}`);
  return outcome;
}

const [NOTES, HEADING] = ["notes.md", "# Notes\n"];
const NOTE = /note-\d-\w+/g;
const ATTEMPTS = 12;

/**
 * Reads the shared file and adds two notes to it, one with an edit and one by rewriting the file from what it has
 * seen. Half of the tasks rewrite first. A task reads the file again only when a change is refused, and then retries.
 */
function* shareAFile({ read, edit, write }: Calls, index: number): Conversation {
  const seen = new Set<string>();
  function* send(call: ScriptedCall): Conversation {
    const results = yield [call];
    for (const note of textOf(results).match(NOTE) ?? []) seen.add(note);
    return anyFailed(results) ? "refused" : "accepted";
  }
  function* add(note: string, byRewriting: boolean): Conversation {
    for (let attempt = 0; attempt < ATTEMPTS; attempt++) {
      const whole = `${HEADING}${[...new Set([...seen, note])].join("\n")}\n`;
      const change = byRewriting ? write(NOTES, whole) : edit(NOTES, HEADING, `${HEADING}${note}\n`);
      if ((yield* send(change)) === "accepted") {
        seen.add(note);
        return "added";
      }
      yield* send(read(NOTES));
    }
    return "gave up";
  }
  yield* send(read(NOTES));
  const first = yield* add(`note-${index}-first`, index % 2 === 0);
  const second = yield* add(`note-${index}-second`, index % 2 === 1);
  return `${first}, ${second}`;
}

async function measure(contestant: Contestant) {
  const single = await runAlone(contestant, 1, (calls) => ({ main: workAlone(calls, 0) }));
  const one = await runAlone(contestant, 1, (calls) => delegating(calls, 1, workAlone));
  const six = await runAlone(contestant, TASKS, (calls) => delegating(calls, TASKS, workAlone));
  const shared = await runHeat(contestant, {
    files: { [NOTES]: HEADING },
    pace: PACE,
    script: (calls) => delegating(calls, TASKS, shareAFile),
  });
  const tasks = [...shared.transcripts].flatMap(([name, transcript]) => (name === "main" ? [] : transcript));
  if (tasks.filter(({ answer }) => answer === "added, added").length !== TASKS)
    throw new Error("A task did not get both of its changes accepted.");
  const tasksMs = ({ batches }: Outcome): number => batches[0]?.ms ?? Number.NaN;
  return {
    oneMs: tasksMs(one),
    sixMs: tasksMs(six),
    singleMb: single.peakMb,
    sixMb: six.peakMb,
    sharedMs: tasksMs(shared),
    refused: tasks.flatMap(({ requests }) => requests).filter(({ results }) => anyFailed(results)).length,
    lost: 2 * TASKS - new Set(shared.file(NOTES)?.match(NOTE)).size,
  };
}

type Figures = Awaited<ReturnType<typeof measure>>;

export async function raceDelegation({ approved }: Field): Promise<Report> {
  const field = approved.filter(({ family }) => family === "ours" || family === "claude");
  const columns = await takeTurns(field, () => 3, measure);
  const middle = (rounds: readonly Figures[], key: keyof Figures): number => median(rounds.map((it) => it[key]));
  const row = (label: string, key: keyof Figures, show: (value: number) => string): string[] => [
    label,
    ...cellsOf(columns, (rounds) => show(middle(rounds, key))),
  ];
  const lost = (rounds: readonly Figures[]): string =>
    wrongOf(
      rounds.reduce((sum, { lost }) => sum + lost, 0),
      2 * TASKS * rounds.length,
    );
  const rows = [
    row("One task of five replies", "oneMs", (ms) => seconds(ms, 2)),
    row("Six such tasks", "sixMs", (ms) => seconds(ms, 2)),
    row("Peak memory of the same five replies with no task", "singleMb", megabytes),
    row("Peak memory of six tasks", "sixMb", megabytes),
    row("Six tasks on one shared file: time", "sharedMs", seconds),
    row("Six tasks on one shared file: changes refused and tried again", "refused", String),
    ["Six tasks on one shared file: edits lost", ...cellsOf(columns, lost)],
  ];
  const ours = columns[field.findIndex(({ family }) => family === "ours")] ?? [];
  return {
    tables: [table(["Measured", ...field.map(({ name }) => name)], rows)],
    targets: [
      { label: "Six tasks over one, in time", ratio: middle(ours, "sixMs") / middle(ours, "oneMs"), most: 1.15 },
      {
        label: "Six tasks over a single conversation, in memory",
        ratio: middle(ours, "sixMb") / middle(ours, "singleMb"),
        most: 1.5,
      },
    ],
  };
}
