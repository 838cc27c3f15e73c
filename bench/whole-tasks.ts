// Runs a whole task in every form that each contestant has, and models what it would take with a real model and user.
import type { Contestant, Field } from "./contestants.ts";
import { runHeat } from "./heat.ts";
import type { Transcript } from "./model.ts";
import { takeTurns } from "./rounds.ts";
import { type Report, seconds, table, whole, wrongOf } from "./table.ts";
import type { Form, Scenario, Score, Task } from "./tasks/task.ts";

/** These come from public transcripts of coding agents. */
const [REPLY_MS, TOKEN_MS, QUESTION_MS] = [3100, 13, 18_000];
const CHARACTERS_PER_TOKEN = 4;

interface Entry {
  readonly name: string;
  readonly contestant: Contestant;
  readonly form: Form;
}

export async function raceTask(task: Task, field: Field): Promise<Report> {
  const entries = (task.isApproved ? field.approved : field.asking).flatMap((contestant) =>
    task.forms
      .filter(
        ({ families }) => (families?.includes(contestant.family) ?? true) && (task.undone || !contestant.acceptsEdits),
      )
      .map((form): Entry => ({ name: `${contestant.name} ${form.name}`, contestant, form })),
  );
  const rounds = await takeTurns(
    entries,
    () => 1,
    (entry) => scoreOf(task, entry),
  );
  // The counts are the same in every round, so the round with the median time stands for all.
  const scores = rounds.map((all) => all.toSorted((a, b) => a.modelledMs - b.modelledMs)[Math.floor(all.length / 2)]);

  type Column = [title: string, isShown: boolean, cell: (score: Score, entry: Entry) => string];
  const all: Column[] = [
    ["Form", task.forms.length > 1, (_, { form }) => form.name],
    ["Questions", !task.isApproved, ({ questions }) => String(questions)],
    ["Replies", true, ({ replies }) => String(replies)],
    ["Tokens", true, ({ tokens }) => whole(tokens)],
    ["Tool time", true, ({ toolMs }) => seconds(toolMs)],
    ["Modelled time", true, ({ modelledMs }) => seconds(modelledMs, 0)],
    ["Wrong", task.faulty.length > 0, ({ wrong }) => wrongOf(wrong, task.faulty.length)],
    ["Files left by undo", task.undone !== undefined, ({ leftByUndo }) => String(leftByUndo ?? "has no undo")],
  ];
  const columns = all.filter(([, isShown]) => isShown);
  const rows = entries.map((entry, index) => {
    const score = scores[index];
    return [entry.contestant.name, ...columns.map(([, , cell]) => (score ? cell(score, entry) : "broke"))];
  });
  return {
    tables: [table(["Agent", ...columns.map(([title]) => title)], rows, task.forms.length > 1 ? 2 : 1)],
    targets: task.targets?.((name) => scores[entries.findIndex(({ contestant }) => contestant.name === name)]),
  };
}

async function scoreOf({ smooth, faulty, undone }: Task, { contestant, form }: Entry): Promise<Score> {
  const run = (scenario: Scenario, script = form.script) =>
    runHeat(contestant, { ...scenario, config: form.config, script });
  const outcome = await run(smooth);
  if (!smooth.isRight(outcome)) throw new Error(`The task was not done, although nothing failed. ${outcome.answer}`);
  let wrong = 0;
  for (const scenario of faulty) if (!scenario.isRight(await run(scenario))) wrong++;

  let leftByUndo: number | undefined;
  if (undone && outcome.undo) {
    const { undo, git } = await run(smooth, undone);
    const countChanged = (): number => git("status", "--short", "-uall").split("\n").length - 1;
    if (countChanged() === 0) throw new Error("The run left nothing to undo.");
    undo?.();
    leftByUndo = countChanged();
  }

  // A task delegates at most once, so the longest chain is the main conversation and the longest of the others.
  const transcripts = [...outcome.transcripts.values()];
  const tokensOf = ({ written }: Transcript): number => written / CHARACTERS_PER_TOKEN;
  const [main = 0, ...others] = transcripts.map((it) => it.requests.length * REPLY_MS + tokensOf(it) * TOKEN_MS);
  const { questions, workMs } = outcome;
  return {
    questions,
    replies: transcripts.reduce((sum, { requests }) => sum + requests.length, 0),
    tokens: transcripts.reduce((sum, transcript) => sum + tokensOf(transcript), 0),
    toolMs: workMs,
    modelledMs: main + Math.max(0, ...others) + questions * QUESTION_MS + workMs,
    wrong,
    leftByUndo,
  };
}
