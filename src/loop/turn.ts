import type { Result } from "../contract/call.ts";
import type { NameOption } from "../contract/errors.ts";
import type { Citation, Emit, TurnOutcome } from "../contract/event.ts";
import type { TurnHooks } from "../contract/hooks.ts";
import type { PrefixBasis } from "../contract/journal.ts";
import type { AnswerRule, Block, Message, Model, Prefix, RequestOptions } from "../contract/model.ts";
import type { TurnScope } from "../contract/tool.ts";
import type { Dispatcher } from "../dispatch/dispatcher.ts";
import type { BackgroundJobs } from "./background-jobs.ts";
import type { History } from "./history.ts";
import type { Repeats } from "./repeats.ts";
import type { ServerCalls } from "./request.ts";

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
  /** The user's input that has joined the history, and that no reply has followed yet. */
  unseen: Message[];
  /** A message of the user's waits for this turn to end. */
  givesWay?: boolean;
  summaryFailed?: boolean;
  guess?: Guess;
  readonly serverCalls: ServerCalls;
  readonly tally: Tally;
  readonly jobs: BackgroundJobs;
}

/** What the loop counts and collects during one turn. It is plain data, so that a suspended turn can keep it. */
export interface Tally {
  /** The latest stop reason, and how often in a row it has come. */
  stopReason?: string;
  repeats: number;
  steps: Repeats;
  replies: number;
  /** How often the model has been asked to repair its answer. */
  repairs?: number;
  /** The history holds more than `unseen` and a summary that was just made, so a new summary could shorten it. */
  mayCompact: boolean;
  /** How often a Stop hook has sent the model back to work. */
  continuations?: number;
  /** The text of the paused replies that the next one continues. */
  pausedText: string;
  sources: readonly Citation[];
}

/** The counts of a suspended turn, so that its limits still hold when it continues. `map` stores this. */
export interface TurnProgress extends Partial<Tally> {
  /** How many calls of each tool have failed. */
  readonly failures: readonly (readonly [string, number])[];
}

/** A repair of the history after an error whose cause is not certain. The next request shows whether it helps. */
interface Guess {
  readonly before: readonly Message[];
  /** The last message after the repair. */
  readonly last: Message | undefined;
  /** What the user is told if the repair stays. */
  readonly warning: string;
}

export const INTERRUPTED: TurnOutcome = { status: "interrupted", stopReason: "interrupted" };

export function unfinished(stopReason: string, message: string, text = ""): TurnOutcome {
  return { status: "unfinished", stopReason, text, message };
}
