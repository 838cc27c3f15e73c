import type { Agent, SlashCommand } from "../../contract/agent.ts";
import { messageOf } from "../../contract/errors.ts";
import { type AgentEvent, now } from "../../contract/event.ts";
import { bannerLines } from "../view/help.ts";
import type { Stage } from "./stage.ts";

/** Something that the user entered: words for the model, or a command. */
export interface Request {
  readonly text: string;
  readonly command?: { readonly run: SlashCommand["run"]; readonly argument: string };
}

/** Runs what the user enters, one thing at a time and in order. */
export class Turns {
  readonly #agent: Agent;
  readonly #stage: Stage;
  readonly #giveBack: (texts: readonly string[]) => void;
  #current: Request | undefined;
  /** Words that the agent holds for the running turn. */
  #queued: string[] = [];
  /** What must wait for the turn or command to end. */
  #later: Request[] = [];
  #interrupted = false;

  constructor(agent: Agent, stage: Stage, giveBack: (texts: readonly string[]) => void) {
    this.#agent = agent;
    this.#stage = stage;
    this.#giveBack = giveBack;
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

  enter(request: Request): void {
    if (this.#current && !this.#current.command && !request.command && this.#later.length === 0 && !this.#interrupted) {
      this.#queued.push(request.text);
      this.#agent.queue(request.text);
      return;
    }
    this.#later.push(request);
    if (!this.#current) void this.#work();
  }

  /** Shows what a command says while a turn goes on. In the queue, it would hold up the words behind it. */
  async report(text: string, said: Promise<string>): Promise<void> {
    this.#stage.print({ kind: "user", text });
    await said.then(
      (text) => this.#stage.print({ kind: "info", text }),
      (error) => this.#stage.print({ kind: "error", text: messageOf(error) }),
    );
    this.#stage.draw();
  }

  interrupt(): void {
    this.#interrupted = true;
    // What is entered from here on is meant for after the interrupt, and is sent then.
    this.#giveBack([...this.#unqueue(), ...this.#later.splice(0).map(({ text }) => text)]);
    this.#agent.interrupt();
  }

  listen(event: AgentEvent): void {
    if (event.type !== "user" || this.#queued.length === 0) return;
    // Only the agent knows which words are still unsent.
    this.#queued = this.#agent.unqueue();
    for (const text of this.#queued) this.#agent.queue(text);
  }

  async #work(): Promise<void> {
    for (let next = this.#later.shift(); next; next = this.#later.shift()) {
      [this.#current, this.#interrupted] = [next, false];
      await (next.command ? this.#run(next.text, next.command) : this.#send(next.text));
    }
    this.#current = undefined;
    this.#stage.draw();
  }

  async #send(text: string): Promise<void> {
    const { status } = await this.#agent.send(text);
    const unsent = this.#unqueue();
    if (status === "finished") this.#later.unshift(...(unsent.length > 0 ? [{ text: unsent.join("\n\n") }] : []));
    else if (!this.#interrupted) this.#giveBack([...unsent, ...this.#later.splice(0).map((request) => request.text)]);
  }

  async #run(text: string, { run, argument }: NonNullable<Request["command"]>): Promise<void> {
    const stage = this.#stage;
    const { id } = this.#agent.status();
    stage.print({ kind: "user", text });
    stage.conversation.begin(`Running ${text}`, now());
    try {
      const said = await run(argument);
      const status = this.#agent.status();
      if (status.id !== id) {
        stage.conversation.calls = [];
        stage.conversation.lastNumber = 0;
        stage.print({ kind: "lines", lines: bannerLines(status, stage.size.width) });
      }
      if (said.trim()) stage.print({ kind: "info", text: said });
    } catch (error) {
      stage.print(
        this.#interrupted ? { kind: "warning", text: "Interrupted" } : { kind: "error", text: messageOf(error) },
      );
    }
    stage.conversation.end(now());
  }

  #unqueue(): string[] {
    this.#queued = [];
    return this.#agent.unqueue();
  }
}
