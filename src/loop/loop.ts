import { now, type TurnOutcome } from "../contract/event.ts";
import { callsIn } from "../contract/model.ts";
import { compact, makeRoom } from "./compact.ts";
import { resultsMessage } from "./messages.ts";
import { REMINDER } from "./notes.ts";
import { recoverFrom } from "./recovery.ts";
import { accept, request, updatePrefix } from "./request.ts";
import { checkProgress, concludeTurn, GAVE_WAY, limitReached, reactTo, tooLong } from "./stops.ts";
import type { Turn } from "./turn.ts";
import { addNews, addNote, admitUser } from "./user-input.ts";

/** One user's turn: ask the model, run its calls, give it the results, until it has no more to ask for. */
export async function runTurn(turn: Turn): Promise<TurnOutcome> {
  const { history } = turn;
  // A turn without input continues a suspended request. Its reply may already exist, so it has to be sent unchanged.
  let isResumed = turn.inbox.length === 0;
  while (true) {
    const limit = limitReached(turn);
    if (limit) return limit;
    await makeRoom(turn);
    await updatePrefix(turn);
    if (!isResumed) addNews(turn);
    isResumed = false;
    const refused = await admitUser(turn);
    if (refused) return refused;
    turn.scope.interrupted.throwIfAborted();

    const answer = await request(turn);
    if ("error" in answer) {
      const ending = await recoverFrom(turn, answer.error);
      if (ending) return ending;
      continue;
    }
    const { reply, batch } = answer;
    const reaction = reactTo(reply, turn);
    accept(turn, reply, reaction.keep);

    // Every call that joined the history gets its result, whether or not it may run.
    if (reaction.halt) batch.halt(reaction.halt);
    const calls = callsIn(reaction.keep);
    const startedAt = now();
    const results = await batch.finish(calls);
    if (calls.length > 0) {
      history.add(resultsMessage(calls, results));
      turn.emit({ type: "batch_end" });
    }

    // A call that is held back fails, and would fail again, since the model cannot read the message yet.
    if (turn.givesWay && turn.inbox.length === 0 && results.some(({ isError }) => isError)) return GAVE_WAY;
    if (reaction.needsReminder) addNote(turn, REMINDER);
    if (reaction.next === "continue" && reply.stopReason !== "pause_turn") {
      const stuck = checkProgress(turn, { stopReason: reply.stopReason, calls, results, ms: now() - startedAt });
      if (stuck) return stuck;
    }
    if (reaction.next === "compact" && !(await compact(turn, { isNeeded: true })))
      return tooLong("the context filled up during the reply");
    if (typeof reaction.next === "object") return reaction.next;
    const outcome = reaction.next === "finish" && turn.inbox.length === 0 && (await concludeTurn(turn, reply));
    if (outcome) return outcome;
  }
}
