import type { Result } from "../contract/call.ts";
import type { NameOption } from "../contract/errors.ts";
import type { Citation, Emit, TurnOutcome } from "../contract/event.ts";
import type { TurnHooks } from "../contract/hooks.ts";
import type { JournalRecord, PrefixBasis } from "../contract/journal.ts";
import {
  type AnswerRule,
  type Block,
  callsIn,
  type Message,
  type Model,
  type Prefix,
  type Reply,
  type RequestOptions,
  textIn,
} from "../contract/model.ts";
import type { TurnScope } from "../contract/tool.ts";
import type { Dispatcher } from "../dispatch/dispatcher.ts";
import type { BackgroundJobs } from "./background-jobs.ts";
import type { History } from "./history.ts";
import { ROUND_ENDED } from "./messages.ts";
import { noRepeats, type Repeats } from "./repeats.ts";
import { type ServerCalls, sourcesIn } from "./server-calls.ts";

/** What a conversation is made of. The functions are called for each request, because a REPL may change their answers. */
export interface ConversationSetup {
  readonly history: History;
  readonly model: Model;
  readonly dispatcher: Dispatcher;
  /** `isFirst` is true until the turn has had a reply. Only then may a tool be forced. */
  readonly options: (isFirst: boolean) => RequestOptions;
  /** The system prompt and the tools that the next request should have. */
  readonly prefix: (signal: AbortSignal) => Promise<{ prefix: Prefix; basis: PrefixBasis }>;
  readonly contextWindow: () => number;
  /** The files that the conversation and its tasks have changed, as paths from the workspace. */
  readonly changedFiles: () => readonly string[];
  /** The most replies in one user's turn. */
  readonly maxTurns?: number;
  /** Returns the reason once no more money may be spent. */
  readonly overBudget?: () => string | undefined;
  readonly answerRule?: AnswerRule;
  /** Only the main conversation has these. The hooks on calls belong to the dispatcher. */
  readonly hooks?: TurnHooks;
  /** Background jobs that outlast a turn, and that the caller has to stop. Without this, jobs end with their turn. */
  readonly jobs?: BackgroundJobs;
  readonly nameOption: NameOption;
}

export interface UserInput {
  readonly text: string;
  /** The text as several blocks, so that a cache entry can end between two of them. */
  readonly parts?: readonly string[];
  /** The agent wrote this in the user's place, so no hook takes it for a prompt. */
  readonly isOwn?: boolean;
  /** Text that goes with the user's words, such as that of the command which they name. If it throws, the turn fails. */
  readonly notes?: () => readonly string[];
  readonly images?: readonly Block[];
  /** Untrusted text, such as piped input. The model gets it as a tool result. */
  readonly data?: string;
  /** Called when the text joins the history, so that a message that was queued can name a file made meanwhile. */
  readonly attachments?: () => readonly Attachment[];
}

/** A call that follows the user's text. Unless it has its result already, it is judged and run as the model's calls are. */
export interface Attachment {
  readonly name: string;
  readonly input: unknown;
  readonly result?: Result;
}

export interface Turn extends ConversationSetup {
  readonly scope: TurnScope;
  readonly emit: Emit;
  /** What the user has said and the model has not been sent. */
  readonly inbox: UserInput[];
  /** A message of the user's waits for this turn to end. */
  givesWay?: boolean;
  readonly serverCalls: ServerCalls;
  readonly tally: Tally;
  readonly jobs: BackgroundJobs;
}

/** What the loop counts and collects during one turn. */
export interface Tally {
  /** The latest stop reason, and how often in a row it has come. */
  stopReason?: string;
  repeats: number;
  steps: Repeats;
  replies: number;
  /** How often the model has been asked to repair its answer. */
  repairs: number;
  /** The history holds more than `unseen` and a summary that was just made, so a new summary could shorten it. */
  mayCompact: boolean;
  summaryFailed?: boolean;
  /** How often a Stop hook has sent the model back to work. */
  continuations?: number;
  guess?: Guess;
  /** The user's input that no reply has followed yet. */
  unseen: Message[];
  /** The text of the paused replies that the next one continues. */
  pausedText: string;
  readonly sources: Map<string, Citation>;
}

/** A repair of the history after an error whose cause is not certain. The next request shows whether it helps. */
export interface Guess {
  readonly before: { readonly messages: readonly Message[]; readonly unseen: Message[] };
  /** The last message after the repair. */
  readonly last: Message | undefined;
  /** What the user is told if the repair stays. */
  readonly warning: string;
}

/** The counts of a suspended turn as plain data, so that its limits still hold when it continues. `map` stores this. */
export interface TurnProgress extends Pick<Tally, "replies" | "repeats" | "stopReason" | "mayCompact" | "pausedText"> {
  readonly repairs?: number;
  readonly steps?: Repeats;
  readonly sources: readonly Citation[];
  /** How many calls of each tool have failed. */
  readonly failures: readonly (readonly [string, number])[];
}

export function newTally(history: History, progress?: TurnProgress): Tally {
  const { replies = 0, repeats = 0, repairs = 0, stopReason, pausedText = "", sources = [] } = progress ?? {};
  return {
    ...{ replies, repeats, repairs, stopReason, pausedText },
    mayCompact: progress?.mayCompact ?? history.messages.length > 0,
    steps: progress?.steps ?? noRepeats(),
    unseen: [],
    sources: new Map(sources.map((source) => [source.url, source])),
  };
}

export function progressOf(tally: Tally, failures: ReadonlyMap<string, number>): TurnProgress {
  const { unseen: _, summaryFailed: __, guess: ___, sources, ...counts } = tally;
  return { ...counts, sources: [...sources.values()], failures: [...failures] };
}

export function limitReached({ scope, tally, maxTurns, overBudget, nameOption }: Turn): TurnOutcome | undefined {
  if (scope.interrupted.aborted) return { status: "interrupted", stopReason: "interrupted" };
  const [hookStop] = scope.hookStops ?? [];
  if (hookStop) return endedByHook(`A hook ended the turn: ${hookStop}`);
  if (maxTurns !== undefined && tally.replies >= maxTurns) {
    const message = `Stopped at ${nameOption("maxTurns")} ${maxTurns}.`;
    return { status: "unfinished", stopReason: "max_turns", text: "", message };
  }
  const message = overBudget?.();
  return message ? { status: "unfinished", stopReason: "max_cost", text: "", message } : undefined;
}

export const endedByHook = (message: string, text = ""): TurnOutcome => ({
  status: "unfinished",
  stopReason: "hook",
  text,
  message,
});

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
  if (tally.guess) emit({ type: "notice", level: "warning", text: tally.guess.warning });
  tally.guess = undefined;
  tally.replies++;
  tally.mayCompact ||= kept;
  if (kept) tally.unseen = [];
  if (stopReason === "pause_turn") tally.pausedText += textIn(keep) && `${textIn(keep)}\n\n`;
  else if (callsIn(keep).length > 0) tally.pausedText = "";
  for (const source of sources) tally.sources.set(source.url, source);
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
