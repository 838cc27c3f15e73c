import { messageOf } from "../../contract/errors.ts";
import type { Outcome } from "../../contract/event.ts";
import { runTurn } from "../../loop/loop.ts";
import type { Turn } from "../../loop/turn.ts";
import type { Row } from "../../map/rows.ts";
import type { Progress, Verdict } from "../../map/state-records.ts";
import { checkAnswer, MOST_REPAIRS, mismatchMessage, repairRequest } from "../shape.ts";
import type { RowContext } from "./context.ts";
import { RowJournal } from "./row-journal.ts";
import { Parked } from "./row-model.ts";
import { openTurn, tallyOf } from "./row-turn.ts";

/** Takes one row's conversation from wherever it stands as far as it can go now. */
export async function advanceRow(context: RowContext, row: Row): Promise<Verdict | undefined> {
  const { rounds, signals } = context;
  const prompt = context.promptOf(row);
  if (!prompt.trim()) return { error: "The row's values are empty, so there is no prompt." };
  const journal = new RowJournal(context.ledger, context.mapJournal, row.key, signals.interrupted);
  const { progress } = journal;
  const turn = openTurn(context, row, prompt, journal);
  if (context.retryUncertain) progress.uncertain = undefined;
  if (progress.uncertain) return uncertainVerdict(progress.uncertain);

  turn.emit({ type: "turn_start" });
  if (journal.past.length === 0) turn.emit({ type: "user", text: prompt });
  let parked: Parked | undefined;
  const outcome = await converse(context, turn, progress).catch((error): Outcome => {
    if (error instanceof Parked) parked = error;
    if (parked) return { status: "unfinished", stopReason: "parked", text: "", message: "The row waits." };
    if (signals.interrupted.aborted || context.stopsJob(error, row))
      return { status: "interrupted", stopReason: "interrupted" };
    return { status: "failed", stopReason: "error", message: messageOf(error), fault: "service" };
  });
  turn.emit({ type: "turn_end", outcome });

  if (parked || outcome.status === "interrupted") {
    // With nothing new, a save would only drop the reply that a batch may have left for this row.
    if (parked?.request || journal.hasNews) {
      Object.assign(progress, { parked: parked !== undefined, tally: tallyOf(turn) });
      journal.save();
    }
    if (parked?.request) await rounds.add(parked.request, signals.interrupted);
    return progress.uncertain ? uncertainVerdict(progress.uncertain) : undefined;
  }

  const verdict = verdictOf(context, outcome, progress);
  if ("error" in verdict && progress.acted) {
    // The next run goes on from here, and has the whole of every limit again.
    Object.assign(progress, { denied: undefined, repairs: undefined, misses: undefined, tally: undefined });
    journal.save();
  }
  return verdict;
}

/** With a schema, the text of a finished outcome is JSON that satisfies it. */
async function converse({ shape }: RowContext, turn: Turn, progress: Progress): Promise<Outcome> {
  while (true) {
    const outcome = await runTurn(turn);
    if (outcome.status !== "finished" || !shape || progress.denied) return outcome;
    const checked = checkAnswer(shape, turn.history.messages);
    if ("json" in checked) return { ...outcome, text: checked.json };
    const { repairs = 0 } = progress;
    if (repairs === MOST_REPAIRS)
      return {
        ...outcome,
        status: "unfinished",
        stopReason: "schema_mismatch",
        message: mismatchMessage(checked.faults),
      };
    progress.repairs = repairs + 1;
    turn.inbox.push({ text: repairRequest(checked.faults) });
  }
}

function verdictOf(
  { shape }: RowContext,
  outcome: Exclude<Outcome, { status: "interrupted" }>,
  { denied, acted }: Progress,
): Verdict {
  if (denied) return { error: denied };
  if (outcome.status !== "finished") return { error: outcome.message };
  const { text, sources } = outcome;
  if (!text.trim() && !acted) return { error: "The model gave no answer." };
  return { json: shape ? text : JSON.stringify(text), ...(sources.length > 0 && { sources }) };
}

const uncertainVerdict = (actions: string): Verdict => ({
  error: `Possibly run when the job stopped, and not run again: ${actions}. Check what it did, then pass --retry-uncertain.`,
  uncertain: true,
});
