import { setMaxListeners } from "node:events";
import { messageOf, SuspendedError, UsageError } from "../contract/errors.ts";
import type { TurnOutcome } from "../contract/event.ts";
import { createInterrupts, type Interrupts, type TurnScope } from "../contract/tool.ts";
import { BackgroundJobs } from "./background-jobs.ts";
import { compact } from "./compact.ts";
import { runTurn } from "./loop.ts";
import { takeBackGuess } from "./recovery.ts";
import { ServerCalls } from "./server-calls.ts";
import { type ConversationSetup, newTally, progressOf, type Turn, type TurnProgress, type UserInput } from "./turn.ts";

export interface TurnOptions {
  /** Continues a turn that was suspended, with the counts that it had. */
  readonly progress?: TurnProgress;
  /** The signals of a larger piece of work that the turn belongs to. They take the place of `interrupt()`. */
  readonly interrupts?: Interrupts;
  /** That work's count of failed calls, if the turn shares it. */
  readonly failures?: TurnScope["failures"];
}

/** The one driver of every conversation: a chat, a headless run, a task or a row of `map`. It runs one turn at a time. */
export class Conversation {
  readonly #setup: ConversationSetup;
  readonly #inbox: UserInput[] = [];
  readonly #serverCalls: ServerCalls;
  #queued = newQueuedSignal();
  #interrupt: (() => void) | undefined;
  #latest: Turn | undefined;
  /** Resolves when no turn is running. */
  idle: Promise<unknown> = Promise.resolve();

  constructor(setup: ConversationSetup) {
    this.#setup = setup;
    this.#serverCalls = new ServerCalls(setup.dispatcher.journal, setup.dispatcher.emit);
  }

  /** Runs one turn, and never rejects. Without input, the history is sent as it stands. */
  send(input: UserInput | undefined, options: TurnOptions = {}): Promise<TurnOutcome> {
    if (input) this.#inbox.push(input);
    this.#latest = this.#newTurn(options);
    const outcome = this.#run(this.#latest);
    this.idle = outcome;
    return outcome;
  }

  /** What `send` needs to continue the latest turn later, even in another process. */
  get progress(): TurnProgress | undefined {
    return this.#latest && progressOf(this.#latest.tally, this.#latest.scope.failures);
  }

  /** Replaces the history with a summary, between turns. It returns false if there is nothing to summarise. */
  compact(): Promise<boolean> {
    return compact(this.#newTurn({}));
  }

  queue(input: UserInput): void {
    if (!input.text.trim()) return;
    this.#inbox.push(input);
    this.#queued.abort();
  }

  /** Holds back the running turn's actions, for a message that has to wait until that turn is over. */
  giveWay(): void {
    if (this.#latest) this.#latest.givesWay = true;
    this.#queued.abort();
  }

  unqueue(): string[] {
    return this.#inbox.splice(0).map(({ text }) => text);
  }

  interrupt(): void {
    this.#interrupt?.();
  }

  async #run(turn: Turn): Promise<TurnOutcome> {
    turn.history.record({ type: "turn" });
    turn.emit({ type: "turn_start" });
    const outcome = await runTurn(turn).catch((error) => outcomeOf(error, turn.scope));
    // A suspended turn has queued its repaired request, so its history has to stay as it is.
    if (outcome.stopReason !== "parked") takeBackGuess(turn);
    if (!this.#setup.jobs) await turn.jobs.stopAll();
    if (!turn.history.awaitsServer) this.#serverCalls.abandon();
    turn.history.record({ type: "turn_end", stopReason: outcome.stopReason });
    turn.emit({ type: "turn_end", outcome });
    return outcome;
  }

  #newTurn({
    progress,
    failures = new Map(progress?.failures),
    interrupts = this.#newInterrupts(),
  }: TurnOptions): Turn {
    const { history, dispatcher, jobs = new BackgroundJobs(history, dispatcher.emit) } = this.#setup;
    return {
      ...this.#setup,
      jobs,
      scope: { hookStops: [], messageQueued: this.#messageQueued, ...interrupts, failures, jobs },
      emit: this.#setup.dispatcher.emit,
      inbox: this.#inbox,
      serverCalls: this.#serverCalls,
      tally: newTally(this.#setup.history, progress),
    };
  }

  readonly #messageQueued = (): AbortSignal => {
    const isWaiting = this.#inbox.length > 0 || this.#latest?.givesWay;
    if (!isWaiting && this.#queued.signal.aborted) this.#queued = newQueuedSignal();
    return this.#queued.signal;
  };

  #newInterrupts(): Interrupts {
    const { signals, interrupt } = createInterrupts();
    this.#interrupt = interrupt;
    return signals;
  }
}

/** Every running task and program listens to this signal, so Node must not take many listeners for a leak. */
function newQueuedSignal(): AbortController {
  const controller = new AbortController();
  setMaxListeners(0, controller.signal);
  return controller;
}

function outcomeOf(error: unknown, { interrupted }: Interrupts): TurnOutcome {
  const message = messageOf(error);
  if (error instanceof SuspendedError) return { status: "unfinished", stopReason: "parked", text: "", message };
  if (interrupted.aborted) return { status: "interrupted", stopReason: "interrupted" };
  return { status: "failed", stopReason: "error", message, fault: error instanceof UsageError ? "usage" : "service" };
}
