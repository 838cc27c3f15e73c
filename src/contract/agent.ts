import type { ChangeReport } from "./changes.ts";
import type { AgentEvent, Listener, TurnOutcome } from "./event.ts";
import type { Strategy } from "./footprint.ts";
import type { Approver, Mode } from "./gate.ts";
import type { Totals } from "./usage.ts";

/** The part of an agent that the REPL and the other front ends use. */
export interface Agent {
  status(): AgentStatus;
  /** The user's skills and command files. A typed prompt that begins with `/name` sends the text of that file. */
  promptCommands(): readonly Pick<SlashCommand, "name" | "argument" | "description">[];
  /** Whether `/name` starts one of those. */
  isPromptCommand(name: string): boolean;
  /** Returns a function that unsubscribes. The first listener also gets the notices from before it subscribed. */
  subscribe(listener: Listener): () => void;
  /** Without an approver, a call that needs consent is denied. */
  setApprover(approver: Approver): void;
  /** Takes effect for every call that has not started. */
  setMode(mode: Mode): void;
  /** The user has handed over this file, so reading it does not ask for being outside the workspace. A secret still asks. */
  allowReading(file: string): void;
  /** Runs one turn, and never rejects. `data` is untrusted, and reaches the model as a tool result. */
  send(text: string, data?: string, origin?: PromptOrigin): Promise<TurnOutcome>;
  /** Adds words to the running turn. They are sent after the current batch's results. */
  queue(text: string, origin?: PromptOrigin): void;
  /**
   * Says that a message waits which cannot join the running turn. No more actions start, and once one has been held
   * back, the turn ends with the stop reason `message_queued`.
   */
  giveWay(): void;
  /** Runs the user's own shell command between turns, and returns its output. The next typed prompt carries it. */
  runCommand(command: string, onProgress: (line: string) => void): Promise<string>;
  /** Takes back the queued words that have not been sent, as after an interrupt. */
  unqueue(): string[];
  /** Starts nothing new and stops what runs. The user's own actions are stopped by a second call. */
  interrupt(): void;
  /** The latest work of a conversation that was resumed, for showing it. */
  replay(): Replay;
  /** Ends servers and browsers, and releases the journal. */
  close(): Promise<void>;
}

/** Only in a prompt that the user typed, or gave as an argument, does `@path` attach a file or `/name` run a command. */
export type PromptOrigin = "typed" | "program";

export interface AgentStatus {
  readonly id: string;
  readonly root: string;
  readonly model: string;
  /** Absent if the model uses its default. */
  readonly effort?: string;
  readonly fast?: boolean;
  readonly mode: Mode;
  /** The mode that Shift+Tab leads to. */
  readonly nextMode: Mode;
  /** `--yes` is on, so no mode asks. */
  readonly approvesAll: boolean;
  readonly strategy: Strategy;
  readonly parallel: boolean;
  readonly contextWindow: number;
  readonly totals: Totals;
  /** How many calls the conversation had when it was resumed. Their numbers go on from there. */
  readonly pastCalls: number;
  /** How many background jobs are running. */
  readonly runningJobs: number;
}

export interface Replay {
  /** How many steps came before these. */
  readonly omitted: number;
  readonly steps: readonly ReplayStep[];
}

/** A prompt, or a reply with its calls, as the events that it caused and their times. */
export interface ReplayStep {
  /** How many calls the conversation had made before it. */
  readonly callsBefore: number;
  readonly events: readonly (readonly [event: AgentEvent, at: number])[];
}

/** A `/command` of the REPL that acts on the agent. It runs between turns, and may emit events. */
export interface SlashCommand {
  /** Without the slash. */
  readonly name: string;
  readonly argument?: string;
  /** Any other argument is refused, so that a sentence or a slip runs nothing. */
  readonly accepts?: RegExp;
  readonly description: string;
  /** It changes nothing, so it need not wait for a turn to end. */
  readonly onlyReports?: boolean;
  /** Returns raw plain text to show. What it throws is shown as an error. */
  run(argument: string, screen: CommandScreen): Promise<string>;
}

/** What a command may ask of the REPL while it runs. */
export interface CommandScreen {
  /** Lets the user choose a row, and returns its index, or nothing if they cancel. A dumb terminal cannot do this. */
  readonly pick?: (title: string, rows: readonly string[]) => Promise<number | undefined>;
  /** Asks a yes-or-no question, with the gate's guards against an answer by accident. */
  confirm(question: Confirmation): Promise<boolean>;
  showChanges(report: ChangeReport): void;
  /** Puts a message into the draft, ahead of what the user has typed since. */
  setDraft(text: string): void;
  /** Once the command has ended, closes the agent and goes on with one that has read the config again. */
  restart(): void;
}

export interface Confirmation {
  readonly title: string;
  /** Raw plain text. */
  readonly text: string;
  /** What the user should know before they agree. */
  readonly concern?: string;
}
