import { setMaxListeners } from "node:events";
import { messageOf, SuspendedError, UsageError } from "../contract/errors.ts";
import type { TurnOutcome } from "../contract/event.ts";
import type { TurnScope } from "../contract/tool.ts";
import { createInterrupts, type Interrupts } from "../contract/waiting.ts";
import { BackgroundJobs } from "./background-jobs.ts";
import { compact } from "./compact.ts";
import { runTurn } from "./loop.ts";
import { takeBackGuess } from "./recovery.ts";
import { noRepeats } from "./repeats.ts";
import { ServerCalls } from "./request.ts";
import {
  type ConversationSetup,
  INTERRUPTED,
  type Turn,
  type TurnProgress,
  type UserInput,
  unfinished,
} from "./turn.ts";

interface TurnOptions {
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
  /** Resolves when no turn is running. It is absent until one has begun. */
  idle: Promise<TurnOutcome> | undefined;

  constructor(setup: ConversationSetup) {
    this.#setup = setup;
    this.#serverCalls = new ServerCalls(setup.dispatcher);
  }

  /** Runs one turn, and never rejects. Without input, the history is sent as it stands. */
  send(input: UserInput | undefined, options: TurnOptions = {}): Promise<TurnOutcome> {
    if (input) this.#inbox.push(input);
    this.#latest = this.#newTurn(options);
    this.idle = this.#run(this.#latest);
    return this.idle;
  }

  /** What `send` needs to continue the latest turn later, even in another process. */
  get progress(): TurnProgress | undefined {
    return this.#latest && { ...this.#latest.tally, failures: [...this.#latest.scope.failures] };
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

  #newTurn({ progress, failures, interrupts = this.#newInterrupts() }: TurnOptions): Turn {
    failures ??= new Map(progress?.failures);
    const { history, dispatcher, jobs = new BackgroundJobs(history, dispatcher.emit) } = this.#setup;
    const mayCompact = history.messages.length > 0;
    return {
      ...this.#setup,
      jobs,
      scope: { hookStops: [], messageQueued: this.#messageQueued, ...interrupts, failures, jobs },
      emit: dispatcher.emit,
      inbox: this.#inbox,
      unseen: [],
      serverCalls: this.#serverCalls,
      tally: { replies: 0, repeats: 0, steps: noRepeats(), pausedText: "", sources: [], mayCompact, ...progress },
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
  if (error instanceof SuspendedError) return unfinished("parked", message);
  if (interrupted.aborted) return INTERRUPTED;
  return { status: "failed", stopReason: "error", message, fault: error instanceof UsageError ? "usage" : "service" };
}
