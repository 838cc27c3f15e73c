import { setMaxListeners } from "node:events";
import { messageOf, UsageError } from "../contract/errors.ts";
import type { Outcome } from "../contract/event.ts";
import { compact } from "./compact.ts";
import { runTurn } from "./loop.ts";
import { ServerCalls } from "./server-calls.ts";
import { newTally, type Setup, type Turn, type Words } from "./turn.ts";

/** Runs one turn after another over a history, and lets the user reach into the one that is running. */
export class Conversation {
  readonly #setup: Setup;
  readonly #inbox: Words[] = [];
  readonly #serverCalls: ServerCalls;
  #interrupts: AbortController[] = [];
  /** Resolves when no turn is running. */
  idle: Promise<unknown> = Promise.resolve();

  constructor(setup: Setup) {
    this.#setup = setup;
    this.#serverCalls = new ServerCalls(setup.dispatcher.journal, setup.dispatcher.emit);
  }

  /** Never rejects. */
  send(text: string, data?: string): Promise<Outcome> {
    this.#inbox.push({ text, data });
    const outcome = this.#run(this.#newTurn());
    this.idle = outcome;
    return outcome;
  }

  async #run(turn: Turn): Promise<Outcome> {
    turn.history.record({ type: "turn" });
    turn.emit({ type: "turn_start" });
    const outcome = await runTurn(turn).catch((error): Outcome => {
      if (turn.scope.interrupted.aborted) return { status: "interrupted", stopReason: "interrupted" };
      const fault = error instanceof UsageError ? "usage" : "service";
      return { status: "failed", stopReason: "error", message: messageOf(error), fault };
    });
    if (!turn.history.awaitsServer) this.#serverCalls.abandon();
    turn.history.record({ type: "turn_end", stopReason: outcome.stopReason });
    turn.emit({ type: "turn_end", outcome });
    return outcome;
  }

  /** Between turns. False if there is nothing that could be summarised now. */
  compact(): Promise<boolean> {
    return compact(this.#newTurn());
  }

  queue(text: string): void {
    if (text.trim()) this.#inbox.push({ text });
  }

  unqueue(): string[] {
    return this.#inbox.splice(0).map(({ text }) => text);
  }

  interrupt(): void {
    this.#interrupts.shift()?.abort();
  }

  #newTurn(): Turn {
    const [first, second] = [new AbortController(), new AbortController()];
    this.#interrupts = [first, second];
    setMaxListeners(0, first.signal);
    return {
      ...this.#setup,
      scope: { interrupted: first.signal, interruptedTwice: second.signal, failures: new Map() },
      emit: this.#setup.dispatcher.emit,
      inbox: this.#inbox,
      serverCalls: this.#serverCalls,
      tally: newTally(this.#setup.history),
    };
  }
}
