import type { JournalRecord } from "../contract/journal.ts";
import { type Block, callsIn, type Reply, textIn } from "../contract/model.ts";
import { Batch } from "../dispatch/batch.ts";
import { ROUND_ENDED } from "./messages.ts";
import { sourcesIn } from "./server-calls.ts";
import type { Turn } from "./turn.ts";

/** Sends the history, and feeds the reply's calls to a batch as they stream in. */
export async function request(turn: Turn): Promise<{ reply: Reply; batch: Batch } | { error: unknown }> {
  const { history, model, dispatcher, scope, serverCalls, emit } = turn;
  const options = turn.options(turn.tally.replies === 0);
  const openBatch = (): Batch => {
    const opened = new Batch(dispatcher, scope);
    // Some servers, such as llama.cpp, ignore this choice and let the model call tools all the same.
    if (options.tool_choice?.type === "none") opened.halt("the user has turned tools off. Answer without them.");
    return opened;
  };
  let batch = openBatch();
  const abandon = async (): Promise<void> => {
    batch.halt("its reply was abandoned.");
    await batch.finish([]);
  };

  history.record({ type: "request", options });
  emit({ type: "request", model: options.model });
  try {
    const reply = await model.send(history.body(options), {
      signal: scope.interrupted,
      emit,
      usedCallIds: history.callIds,
      onBlock(block) {
        for (const call of callsIn([block])) batch.add(call);
        serverCalls.see(block);
      },
      async onAbandon(usage) {
        await abandon();
        batch = openBatch();
        account(turn, { stopReason: "abandoned", usage, calls: 0 });
      },
    });
    return { reply, batch };
  } catch (error) {
    await abandon();
    return { error };
  }
}

/** Records a new system prompt or tool list, if one is wanted and the API allows the change at this point. */
export async function updatePrefix({ history, prefix: wanted, scope, tally }: Turn): Promise<void> {
  const { prefix, basis } = await wanted(scope.interrupted);
  if (history.basis && JSON.stringify(prefix) === JSON.stringify(history.prefix)) return;
  // A new prefix drops earlier thinking, which the API needs until a round of calls is over. So in the middle of a
  // round the change waits, and at the start of a turn the round is ended first.
  if (history.awaitsServer || (history.isThinkingInRound && tally.replies > 0)) return;
  if (history.isThinkingInRound) history.add(ROUND_ENDED);
  history.record({ type: "prefix", prefix, basis });
}

/** Counts and announces a reply, and adds what is kept of it to the history. */
export function accept(turn: Turn, reply: Reply, keep: Block[]): void {
  const { history, tally, emit } = turn;
  const { stopReason, usage, contextTokens } = reply;
  const kept = keep.length > 0;
  const sources = sourcesIn(keep);
  if (turn.guess) emit({ type: "notice", level: "warning", text: turn.guess.warning });
  turn.guess = undefined;
  tally.replies++;
  tally.mayCompact ||= kept;
  if (kept) turn.unseen = [];
  if (stopReason === "pause_turn") tally.pausedText += textIn(keep) && `${textIn(keep)}\n\n`;
  else if (callsIn(keep).length > 0) tally.pausedText = "";
  tally.sources = sourcesIn(keep, tally.sources);
  account(turn, { stopReason, usage, calls: callsIn(keep).length, ...(kept && { contextTokens }) });
  if (kept) history.add({ role: "assistant", content: keep });
  else if (stopReason === "refusal" && history.awaitsServer) history.dropOpenServerCalls();
  emit({ type: "reply", stopReason, text: textIn(keep), sources, usage, kept });
}

/** Records what a request cost. A request is paid for even if its reply is dropped. */
export function account({ history, emit }: Turn, reply: Omit<Extract<JournalRecord, { type: "reply" }>, "type">): void {
  history.record({ type: "reply", ...reply });
  emit({ type: "spent", usage: reply.usage });
  emit({ type: "totals", totals: history.totals });
}
