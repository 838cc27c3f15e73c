import type { Agent } from "../../contract/agent.ts";
import { messageOf } from "../../contract/errors.ts";
import { type AgentEvent, now } from "../../contract/event.ts";
import { type Display, showOpening } from "./display.ts";

/** Something that the user entered: words for the model, or a command. */
export interface Submission {
  readonly text: string;
  /** Set for a command. It returns the text to show. */
  readonly command?: () => Promise<string>;
  /** The text starts a skill or a command file, so it begins a turn of its own and is never joined to other words. */
  readonly startsTurn?: boolean;
}

/** Runs what the user enters, one thing at a time and in order. */
export class SubmissionQueue {
  readonly #agent: Agent;
  readonly #display: Display;
  readonly #restoreDraft: (texts: readonly string[]) => void;
  #current: Submission | undefined;
  /** Messages that the agent will add to the running turn. */
  #queued: string[] = [];
  /** Submissions that wait for the running turn or command to end. */
  #later: Submission[] = [];
  #interrupted = false;
  #onStop: (() => void) | undefined;

  constructor(agent: Agent, display: Display, restoreDraft: (texts: readonly string[]) => void) {
    this.#agent = agent;
    this.#display = display;
    this.#restoreDraft = restoreDraft;
  }

  get busy(): boolean {
    return this.#current !== undefined;
  }

  get stopping(): boolean {
    return this.busy && this.#interrupted;
  }

  get waiting(): string[] {
    return [...this.#queued, ...this.#later.map(({ text }) => text)];
  }

  enter(submission: Submission): void {
    this.#later.push(submission);
    if (!this.#current) void this.#work();
    else if (!this.#current.command && !this.#interrupted) this.#tellRunningTurn();
  }

  /** Messages join the turn. One that has to wait, as behind a command, may still forbid what the model is about to do. */
  #tellRunningTurn(): void {
    for (let [next] = this.#later; next && !next.command && !next.startsTurn; [next] = this.#later) {
      this.#later.shift();
      this.#queued.push(next.text);
      this.#agent.queue(next.text, "typed");
    }
    if (this.#later.some(({ command }) => !command)) this.#agent.giveWay();
  }

  /** Shows a command's report in mid-turn. It skips the queue, where it would hold up the messages behind it. */
  async report(text: string, said: Promise<string>): Promise<void> {
    this.#display.print({ kind: "user", text });
    await said.then(
      (text) => text && this.#display.print({ kind: "info", text }),
      (error) => this.#display.print({ kind: "error", text: messageOf(error) }),
    );
  }

  interrupt(): void {
    this.#interrupted = true;
    // Unsent input returns to the draft. Anything entered from now on is sent once the turn has stopped.
    this.#restoreUnsent();
    this.#agent.interrupt();
  }

  /** Runs nothing after the current command. What waits behind it returns to the draft, and `then` is called. */
  stopAfterThis(then: () => void): void {
    this.#onStop = then;
  }

  listen(event: AgentEvent): void {
    if (event.type !== "user" || this.#queued.length === 0) return;
    // Only the agent knows which words are still unsent.
    this.#queued = this.#agent.unqueue();
    for (const text of this.#queued) this.#agent.queue(text, "typed");
  }

  async #work(): Promise<void> {
    for (let next = this.#later.shift(); next; next = this.#later.shift()) {
      [this.#current, this.#interrupted] = [next, false];
      await (next.command ? this.#run(next.text, next.command) : this.#send(next.text));
      if (this.#onStop) this.#restoreUnsent();
    }
    this.#current = undefined;
    this.#display.bell.ringIfAway();
    this.#display.draw();
    this.#onStop?.();
  }

  async #send(text: string): Promise<void> {
    const turn = this.#agent.send(text, undefined, "typed");
    this.#tellRunningTurn();
    const { status, stopReason } = await turn;
    if (status === "finished" || stopReason === "message_queued") {
      const unsent = this.#unqueue().join("\n\n");
      if (unsent) this.#later.unshift({ text: unsent });
    } else if (!this.#interrupted) this.#restoreUnsent();
  }

  async #run(text: string, command: () => Promise<string>): Promise<void> {
    const display = this.#display;
    const { id } = this.#agent.status();
    display.print({ kind: "user", text });
    display.conversation.begin(`Running ${text}`, now());
    try {
      const said = await command();
      if (this.#agent.status().id !== id) showOpening(this.#agent, display);
      if (said.trim()) display.print({ kind: "info", text: said });
    } catch (error) {
      display.print(
        this.#interrupted ? { kind: "warning", text: "Interrupted" } : { kind: "error", text: messageOf(error) },
      );
    }
    display.conversation.end(now());
  }

  #restoreUnsent(): void {
    this.#restoreDraft([...this.#unqueue(), ...this.#later.splice(0).map(({ text }) => text)]);
  }

  #unqueue(): string[] {
    this.#queued = [];
    return this.#agent.unqueue();
  }
}
