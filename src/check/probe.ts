import { type Call, type Result, textOf } from "../contract/call.ts";
import { messageOf } from "../contract/errors.ts";
import {
  callsIn,
  isComplete,
  type Message,
  type Model,
  type ReplyWatcher,
  type RequestBody,
  wordsIn,
} from "../contract/model.ts";
import { addUsage, NO_USAGE, type Usage } from "../contract/usage.ts";
import { cannedResult, QUESTION } from "./canned.ts";

/** The question takes four calls, so five replies when they come singly. */
const MOST_REPLIES = 8;

/** The agent's own ways of building a request, so that the server is tried on what it will really be sent. */
export interface Wiring {
  readonly model: Model;
  readonly watcher: ReplyWatcher;
  add(message: Message): void;
  body(): RequestBody;
  resultsMessage(calls: readonly Call[], results: readonly Result[]): Message;
}

export interface Round {
  readonly stop_reason: string;
  readonly calls: readonly (Call & { readonly result: string; readonly is_error: boolean })[];
}

export interface Exchange {
  readonly replies: readonly Round[];
  readonly answer: string;
  readonly usage: Usage;
  /** The last request, which holds all the earlier ones. */
  readonly sent: RequestBody;
  /** Why a request that carried results failed. */
  readonly error?: string;
}

/** Asks the question and answers the calls until the model is done. Rejects if even the first request fails. */
export async function probe({ model, watcher, add, body, resultsMessage }: Wiring): Promise<Exchange> {
  const replies: Round[] = [];
  let usage = NO_USAGE;
  add({ role: "user", content: [{ type: "text", text: QUESTION }] });
  while (true) {
    const sent = body();
    const reply = await model.send(sent, watcher).catch((error: unknown) => {
      if (replies.length === 0) throw error;
      return messageOf(error);
    });
    if (typeof reply === "string") return { replies, answer: "", usage, sent, error: reply };

    usage = addUsage(usage, reply.usage);
    const calls = callsIn(reply.content);
    const answered = calls.map((call) => {
      const result = cannedResult(call);
      return { ...call, result: textOf(result), is_error: result.isError };
    });
    replies.push({ stop_reason: reply.stopReason, calls: answered });
    if (calls.length === 0 || !isComplete(reply.stopReason) || replies.length === MOST_REPLIES) {
      return { replies, answer: calls.length === 0 ? wordsIn(reply.content).trim() : "", usage, sent };
    }
    add({ role: "assistant", content: reply.content.filter((block) => block.type !== "text" || block.text !== "") });
    add(resultsMessage(calls, calls.map(cannedResult)));
  }
}
