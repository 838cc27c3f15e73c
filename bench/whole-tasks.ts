// Runs a whole task in every form that each contestant has, and models what it would take with a real model and user.
import type { Contestant, Field } from "./contestants.ts";
import { runHeat } from "./heat.ts";
import { takeTurns } from "./rounds.ts";
import { median, type Report, seconds, table, wrongOf } from "./table.ts";
import type { Form, Scenario, Task } from "./tasks/task.ts";

/** Medians from public transcripts of coding agents. */
const [REPLY_MS, QUESTION_MS] = [5300, 30_000];

interface Entry {
  readonly name: string;
  readonly contestant: Contestant;
  readonly form: Form;
}

interface Score {
  readonly questions: number;
  readonly replies: number;
  /** The replies that follow one another. Those of conversations that overlap count once. */
  readonly repliesInARow: number;
  readonly toolMs: number;
  readonly wrong: number;
}

const modelledMs = ({ repliesInARow, questions, toolMs }: Score): number =>
  repliesInARow * REPLY_MS + questions * QUESTION_MS + toolMs;

export async function raceTask(task: Task, { asking }: Field): Promise<Report> {
  const entries = asking.flatMap((contestant) =>
    task.forms
      .filter(({ families }) => families?.includes(contestant.family) ?? true)
      .map((form): Entry => ({ name: `${contestant.name}: ${form.name}`, contestant, form })),
  );
  const rounds = await takeTurns(
    entries,
    () => 1,
    (entry) => scoreOf(task, entry),
  );
  const results = entries.map((entry, index) => ({ ...entry, score: combine(rounds[index] ?? []) }));

  const rows = results.map(({ contestant, form, score }, index) => {
    if (!score) return [contestant.name, form.name, "broke", "", "", "", ""];
    const { questions, replies, repliesInARow, toolMs, wrong } = score;
    return [
      contestant.name,
      form.name,
      String(questions),
      replies === repliesInARow ? String(replies) : `${replies} (${repliesInARow} in a row)`,
      seconds(toolMs),
      wrongOf(wrong, task.faulty.length * (rounds[index]?.length ?? 0)),
      seconds(modelledMs(score), 0),
    ];
  });
  const header = ["Agent", "Form", "Questions", "Round trips", "Tool time", "Wrong", "Modelled total"];

  const bestMs = (counts: (contestant: Contestant) => boolean): number => {
    const totals = results.flatMap(({ contestant, score }) =>
      score?.wrong === 0 && counts(contestant) ? modelledMs(score) : [],
    );
    return totals.length > 0 ? Math.min(...totals) : Number.NaN;
  };
  const ours = bestMs((contestant) => contestant.family === "ours" && contestant === asking[0]);
  const ratio = ours / bestMs(({ family }) => family !== "ours");
  return {
    tables: [table(header, rows, 2)],
    targets: [{ label: `${task.title}: our modelled total over the fastest right peer's`, ratio, most: 0.5 }],
  };
}

async function scoreOf({ smooth, faulty }: Task, { contestant, form }: Entry): Promise<Score> {
  const run = ({ committed, files }: Scenario) =>
    runHeat(contestant, { committed, files, config: form.config, script: form.script });
  const outcome = await run(smooth);
  if (!smooth.isRight(outcome)) throw new Error(`The task was not done, although nothing failed. ${outcome.answer}`);
  let wrong = 0;
  for (const scenario of faulty) if (!scenario.isRight(await run(scenario))) wrong++;

  // A task delegates at most once, so the longest chain is the main conversation and the longest of the others.
  const lengths = [...outcome.transcripts.values()].map(({ requests }) => requests.length);
  const [main = 0, ...others] = lengths;
  return {
    questions: outcome.questions,
    replies: lengths.reduce((sum, length) => sum + length),
    repliesInARow: main + Math.max(0, ...others),
    toolMs: outcome.workMs,
    wrong,
  };
}

function combine(scores: readonly Score[]): Score | undefined {
  if (scores.length === 0) return undefined;
  const middle = (key: keyof Score): number => median(scores.map((score) => score[key]));
  return {
    questions: middle("questions"),
    replies: middle("replies"),
    repliesInARow: middle("repliesInARow"),
    toolMs: middle("toolMs"),
    wrong: scores.reduce((sum, { wrong }) => sum + wrong, 0),
  };
}
