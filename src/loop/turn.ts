import type { Emit, Outcome, Source } from "../contract/event.ts";
import type { JournalRecord, PrefixBasis } from "../contract/journal.ts";
import {
  type Block,
  callsIn,
  type Message,
  type Model,
  type Prefix,
  type Reply,
  type RequestOptions,
  wordsIn,
} from "../contract/model.ts";
import type { Dispatcher, TurnScope } from "../dispatch/dispatcher.ts";
import type { History } from "./history.ts";
import { asToolResult, ROUND_ENDED, userMessage } from "./messages.ts";
import { REMINDER } from "./notes.ts";
import { type ServerCalls, sourcesIn } from "./server-calls.ts";
import type { Streak } from "./stops.ts";

/** What a conversation is made of. The functions are asked anew for each request, since a REPL may change them. */
export interface Setup {
  readonly history: History;
  readonly model: Model;
  readonly dispatcher: Dispatcher;
  /** `isFirst`: the turn has had no reply yet, so a tool may be forced. */
  readonly options: (isFirst: boolean) => RequestOptions;
  /** The prefix that is wanted now. */
  readonly prefix: (signal: AbortSignal) => Promise<{ prefix: Prefix; basis: PrefixBasis }>;
  readonly contextWindow: () => number;
  /** The most replies in one user's turn. */
  readonly maxTurns?: number;
  /** Says why no more may be spent, once that is so. */
  readonly overBudget?: () => string | undefined;
}

export interface Words {
  readonly text: string;
  readonly data?: string;
}

export interface Turn extends Setup {
  readonly scope: TurnScope;
  readonly emit: Emit;
  /** What the user has said and the model has not been sent. */
  readonly inbox: Words[];
  readonly serverCalls: ServerCalls;
  readonly tally: Tally;
}

interface Tally extends Streak {
  replies: number;
  /** There is something to summarise besides `unseen`, and it is not a summary that was just made. */
  mayCompact: boolean;
  summaryFailed?: boolean;
  /** The user's input that no reply has followed yet. */
  unseen: Message[];
  /** The text of the paused replies that the next one continues. */
  pausedText: string;
  readonly sources: Map<string, Source>;
}

export function newTally(history: History): Tally {
  return {
    replies: 0,
    repeats: 0,
    mayCompact: history.messages.length > 0,
    unseen: [],
    pausedText: "",
    sources: new Map(),
  };
}

export function limitReached({ scope, tally, maxTurns, overBudget }: Turn): Outcome | undefined {
  if (scope.interrupted.aborted) return { status: "interrupted", stopReason: "interrupted" };
  if (maxTurns !== undefined && tally.replies >= maxTurns) {
    return { status: "unfinished", stopReason: "max_turns", text: "", message: `Stopped at --max-turns ${maxTurns}.` };
  }
  const message = overBudget?.();
  return message ? { status: "unfinished", stopReason: "max_cost", text: "", message } : undefined;
}

/** The one place where the system prompt and the tools change. */
export async function updatePrefix({ history, prefix: wanted, scope, tally }: Turn): Promise<void> {
  const { prefix, basis } = await wanted(scope.interrupted);
  if (history.basis && JSON.stringify(prefix) === JSON.stringify(history.prefix)) return;
  // The change drops old thinking, which the API needs until the tool round is over. A new turn may end that round.
  if (history.awaitsServer || (history.isThinkingInRound && tally.replies > 0)) return;
  if (history.isThinkingInRound) history.add(ROUND_ENDED);
  history.record({ type: "prefix", prefix, basis });
}

export function admitUser({ history, inbox, emit, tally }: Turn): void {
  if (history.awaitsServer) return;
  for (const { text, data } of inbox.splice(0)) {
    const messages = [userMessage(text), ...(data === undefined ? [] : asToolResult("read_stdin", data))];
    for (const message of messages) history.add(message);
    tally.unseen.push(...messages);
    emit({ type: "user", text });
  }
}

/** Asks for the answer that the last reply lacked, unless the user has more to say or the API allows no text yet. */
export function remind({ history, inbox }: Turn): void {
  if (inbox.length === 0 && !history.awaitsServer) history.add(userMessage(REMINDER));
}

/** Counts and announces a reply, and adds what is kept of it to the history. */
export function accept(turn: Turn, reply: Reply, keep: Block[]): void {
  const { history, tally, emit } = turn;
  const { stopReason, usage, contextTokens } = reply;
  const kept = keep.length > 0;
  const sources = sourcesIn(keep);
  tally.replies++;
  tally.mayCompact ||= kept;
  if (kept) tally.unseen = [];
  if (stopReason === "pause_turn") tally.pausedText += wordsIn(keep) && `${wordsIn(keep)}\n\n`;
  else if (callsIn(keep).length > 0) tally.pausedText = "";
  for (const source of sources) tally.sources.set(source.url, source);
  account(turn, { stopReason, usage, calls: callsIn(keep).length, ...(kept && { contextTokens }) });
  if (kept) history.add({ role: "assistant", content: keep });
  else if (stopReason === "refusal" && history.awaitsServer) history.dropOpenServerCalls();
  emit({ type: "reply", stopReason, text: wordsIn(keep), sources, usage, kept });
}

/** Every attempt is paid for, whatever becomes of it. */
export function account({ history, emit }: Turn, reply: Omit<Extract<JournalRecord, { type: "reply" }>, "type">): void {
  history.record({ type: "reply", ...reply });
  emit({ type: "spent", usage: reply.usage });
  emit({ type: "totals", totals: history.totals });
}

export function finished({ tally }: Turn, { stopReason, content }: Reply): Outcome {
  return {
    status: "finished",
    stopReason,
    text: tally.pausedText + wordsIn(content),
    sources: [...tally.sources.values()],
  };
}
