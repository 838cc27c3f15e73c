import { type CallId, failure, type Result, success } from "../contract/call.ts";
import { type Citation, now } from "../contract/event.ts";
import type { JournalRecord } from "../contract/journal.ts";
import { type Block, callsIn, type Reply, textIn } from "../contract/model.ts";
import { Batch } from "../dispatch/batch.ts";
import type { Dispatcher } from "../dispatch/dispatcher.ts";
import { ROUND_ENDED } from "./messages.ts";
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
}

/** Reports the calls that the server runs, such as web searches, like any other. A result may come a reply later. */
export class ServerCalls {
  readonly #since = new Map<CallId, number>();
  readonly #dispatcher: Dispatcher;

  constructor(dispatcher: Dispatcher) {
    this.#dispatcher = dispatcher;
  }

  see(block: Block): void {
    if ("tool_use_id" in block) this.#end(block.tool_use_id, resultOf(block));
    if (block.type !== "server_tool_use") return;
    const { journal, emit } = this.#dispatcher;
    const { id, name, input } = block;
    const call = { id, name, input, summary: Object.values(input ?? {}).join(" ") };
    this.#since.set(id, now());
    journal.append({ type: "call", call });
    journal.append({ type: "intent", id });
    emit({ type: "call", call });
    emit({ type: "call_state", id, state: { status: "running" } });
  }

  /** Ends the calls whose reply was cut or given up, since no result will come for them. */
  abandon(): void {
    for (const id of this.#since.keys()) this.#end(id, failure("Its reply ended before its result came."));
  }

  #end(id: CallId, result: Result): void {
    const since = this.#since.get(id);
    if (since === undefined) return;
    this.#since.delete(id);
    const status = result.isError ? "failed" : "done";
    this.#dispatcher.journal.append({ type: "result", id, status, result });
    this.#dispatcher.emit({ type: "call_state", id, state: { status, result, ms: now() - since } });
  }
}

/** The pages that a reply cites or fetched, after the `earlier` ones, and each once. */
function sourcesIn(content: readonly Block[], earlier: readonly Citation[] = []): Citation[] {
  const sources = content.flatMap((block): Citation[] => {
    if (block.type === "web_fetch_tool_result" && block.content.type === "web_fetch_result") {
      return [{ url: block.content.url, title: block.content.content.title ?? block.content.url }];
    }
    const citations = block.type === "text" ? (block.citations ?? []) : [];
    return citations.flatMap((it) =>
      it.type === "web_search_result_location" ? { url: it.url, title: it.title ?? it.url } : [],
    );
  });
  return [...new Map([...earlier, ...sources].map((source) => [source.url, source])).values()];
}

// A failed server call still comes with status 200, as a result that has an error code.
function resultOf(block: Extract<Block, { tool_use_id: string }>): Result {
  const { content } = block;
  if (typeof content === "object" && "error_code" in content) return failure(content.error_code);
  const found =
    block.type === "web_search_tool_result" && Array.isArray(block.content) ? block.content : sourcesIn([block]);
  return success(found.map(({ title, url }) => `${title} ${url}`).join("\n") || "No results.");
}
