import { callsIn, type Reply } from "../contract/model.ts";
import { Batch } from "../dispatch/batch.ts";
import { account, type Turn } from "./turn.ts";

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
