import type { ReactNode } from "react";
import type { Agent, SlashCommand } from "../../contract/agent.ts";
import type { Key } from "../input/keys.ts";
import { textStart } from "../text/cells.ts";
import { formatCount } from "../text/format.ts";
import { clip, type Line, lastOf, type Panel, type Size, span } from "../text/line.ts";
import { type CommandInfo, helpLines, usageOf } from "../view/help.ts";
import { callDetail, Inspector } from "../view/inspector.ts";
import { statusLines } from "../view/status-line.ts";
import { Gatekeeper } from "./gatekeeper.ts";
import { History } from "./history.ts";
import { LiveArea, type LiveAreaProps } from "./live-area.tsx";
import { Prompt } from "./prompt.ts";
import type { Stage } from "./stage.ts";
import { isDumb } from "./theme.ts";
import { Turns } from "./turns.ts";

export interface ReplOptions {
  readonly commands: readonly SlashCommand[];
  readonly historyFile?: string;
  suspend(): void;
  leave(): void;
}

const QUEUED_LINES = 3;
const AS_MESSAGE = "To send this as a message, put a space before it.";

/** These act on the screen alone, so they need not wait for a turn to end. */
const OWN_COMMANDS: readonly CommandInfo[] = [
  { name: "show", argument: "[N]", description: "Show the full input and output of call #N" },
  { name: "help", description: "List commands and keys" },
  { name: "exit", description: "Leave" },
];

/** Sends each key to the inspector, the gate or the prompt, and says what is on show. */
export class Repl {
  readonly gatekeeper: Gatekeeper;
  readonly turns: Turns;
  readonly #agent: Agent;
  readonly #stage: Stage;
  readonly #options: ReplOptions;
  readonly #prompt: Prompt;
  #inspector: Inspector | undefined;
  #leaving = false;

  constructor(agent: Agent, stage: Stage, options: ReplOptions) {
    this.#agent = agent;
    this.#stage = stage;
    this.#options = options;
    const root = (): string => agent.status().root;
    const history = new History(options.historyFile, (text) => stage.print({ kind: "warning", text }));
    const commands = [...options.commands, ...OWN_COMMANDS];
    this.#prompt = new Prompt({ history, commands, root, submit: (text) => this.#submit(text) });
    this.gatekeeper = new Gatekeeper(stage, root, () => this.#prompt.draft.text !== "");
    this.turns = new Turns(agent, stage, (texts) => this.#prompt.restore(texts));
  }

  press(keys: readonly Key[]): void {
    if (this.#inspector) this.gatekeeper.noteTyping();
    for (const key of this.#inspector ? keys : this.gatekeeper.offer(keys)) this.#press(key);
    this.#stage.draw();
  }

  view(size: Size): ReactNode {
    const asking = this.gatekeeper.isOpen;
    const hint = this.turns.stopping ? "stopping; esc again to force" : "esc to interrupt";
    const inspector = this.#inspector;
    const card: LiveAreaProps["card"] = inspector
      ? { tone: "accent", panel: (room) => ({ lines: inspector.lines(room) }) }
      : this.gatekeeper.card;
    return (
      <LiveArea
        size={size}
        activity={(room) => this.#stage.activity(room, { hint, asking })}
        callsRunning={this.#stage.callsRunning}
        card={card}
        prompt={card ? this.#promptUnderCard(size) : this.#fullPrompt(size)}
      />
    );
  }

  #press(key: Key): void {
    const { name } = key;
    const wasLeaving = this.#leaving;
    this.#leaving = false;
    if (name === "ctrl+z") this.#options.suspend();
    else if (this.#inspector) this.#inspector = this.#inspector.press(key) ? this.#inspector : undefined;
    else if (name === "ctrl+o") this.#inspect("");
    else if (name === "ctrl+l") this.#stage.scrollAway();
    else if (name === "ctrl+d" && !this.#prompt.draft.text && !this.turns.busy) this.#options.leave();
    else if (this.#prompt.press(key, this.#stage.size.width)) return;
    else if ((name === "escape" || name === "ctrl+c") && this.turns.busy) this.turns.interrupt();
    else if (name !== "ctrl+c") return;
    else if (this.#prompt.draft.text) this.#prompt.clear();
    else if (wasLeaving) this.#options.leave();
    else this.#leaving = true;
  }

  #submit(typed: string): boolean {
    const text = typed.trimEnd();
    const [, word, argument = ""] = /^\/([\w-]+)(?:\s+(.*))?$/s.exec(text) ?? [];
    const name = word?.toLowerCase();
    const command = this.#options.commands.find((candidate) => candidate.name === name);
    if (command && argument && !command.accepts?.test(argument)) {
      this.#stage.print({ kind: "error", text: `Use ${usageOf(command)}. ${AS_MESSAGE}` });
      return false;
    }
    if (name === undefined) this.turns.enter({ text });
    else if (command?.onlyReports && this.turns.busy) void this.turns.report(text, command.run(argument));
    else if (command) this.turns.enter({ text, command: { run: (value) => command.run(value), argument } });
    else if (name === "exit" || name === "quit") this.#options.leave();
    else if (name === "show") this.#inspect(argument);
    else if (name === "help") {
      const lines = helpLines([...this.#options.commands, ...OWN_COMMANDS], this.#stage.size.width);
      this.#stage.print({ kind: "lines", lines });
    } else {
      this.#stage.print({ kind: "error", text: `Unknown command /${word}. /help lists the commands. ${AS_MESSAGE}` });
      // A mistyped command is quickly typed again, but a sentence that begins with a path must not be lost.
      return argument === "";
    }
    return true;
  }

  #inspect(argument: string): void {
    const stage = this.#stage;
    const { calls } = stage.conversation;
    const { root } = this.#agent.status();
    const row = argument ? calls.find(({ number }) => number === Number(argument.replace(/^#/, ""))) : calls.at(-1);
    const text =
      calls.length > 0
        ? `Give a call's number, from ${calls[0]?.number} to ${calls.at(-1)?.number}.`
        : "There are no calls to show yet.";
    if (!row) stage.print({ kind: "warning", text });
    else if (isDumb()) stage.print({ kind: "lines", lines: callDetail(row, root, stage.size.width) });
    else this.#inspector = new Inspector(calls, row.number, root);
  }

  #fullPrompt({ width, height }: Size): Panel {
    const third = { width, height: Math.max(1, Math.floor(height / 3)) };
    const queued = this.#queuedLines(width);
    const placeholder = this.turns.busy ? "Type to queue a message" : "Ask anything, or /help";
    const { lines, caret } = this.#prompt.panel(third, isDumb() ? "" : placeholder);
    const menu = this.#prompt.menuLines(third);
    const status = this.#leaving
      ? [[span("Press Ctrl-C again to exit", "warn")]]
      : statusLines(this.#agent.status(), width);
    // Above the draft, since terminals disagree on where the cursor goes when a resize wraps the rows below it.
    const above = [...queued, ...status];
    return { lines: [...above, ...lines, ...menu], caret: caret && { ...caret, row: caret.row + above.length } };
  }

  /** Under a card, the draft takes room only when it holds something. */
  #promptUnderCard({ width }: Size): Panel | undefined {
    if (this.#inspector) {
      return this.gatekeeper.isOpen
        ? { lines: [clip([span("? Calls are waiting for approval", "warn")], width)] }
        : undefined;
    }
    if (isDumb()) return undefined;
    return this.#prompt.draft.text ? this.#prompt.panel({ width, height: 2 }, "") : { lines: this.#queuedLines(width) };
  }

  #queuedLines(width: number): Line[] {
    const { waiting } = this.turns;
    const shown = lastOf(waiting, QUEUED_LINES).map((text) => textStart(text, 400));
    const hidden = waiting.length - shown.length;
    const texts = hidden > 0 ? [`… ${formatCount(hidden, "earlier message")}`, ...shown] : shown;
    return texts.map((text) => clip([span("queued: ", "accent"), span(text, "dim")], width));
  }
}
