import type { TurnOutcome } from "../contract/event.ts";
import { type Reply, textIn } from "../contract/model.ts";
import type { Turn } from "./turn.ts";

/** How often the model is shown what is wrong with its answer before the turn counts as unfinished. */
const MAX_REPAIRS = 2;

/** Ends the turn with this reply. If the answer breaks the turn's rule, it queues a repair and returns nothing. */
export function concludeTurn(turn: Turn, { stopReason, content }: Reply): TurnOutcome | undefined {
  const { tally, answerRule, maxTurns = Infinity } = turn;
  const text = tally.pausedText + textIn(content);
  const checked = answerRule?.check(turn.history.messages) ?? { text };
  if ("text" in checked) {
    return { status: "finished", stopReason, text: checked.text, sources: [...tally.sources.values()] };
  }
  if (tally.repairs >= MAX_REPAIRS || tally.replies >= maxTurns) {
    return { status: "unfinished", stopReason: "schema_mismatch", text, message: checked.mismatch };
  }
  tally.repairs++;
  tally.pausedText = "";
  answerRule?.onRepair?.(checked.mismatch);
  turn.inbox.push({ text: checked.repairRequest });
  return undefined;
}
