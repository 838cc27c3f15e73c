import type { Agent, CommandScreen, SlashCommand } from "../../contract/agent.ts";
import type { ChangeReport } from "../../contract/changes.ts";
import { messageOf } from "../../contract/errors.ts";
import { keepStart } from "../../contract/text.ts";
import { type CommandInfo, type Sources, usageOf } from "../input/completion.ts";
import { editInEditor } from "../input/editor.ts";
import type { Key } from "../input/keys.ts";
import { Prompt } from "../input/prompt.ts";
import { PromptHistory } from "../input/prompt-history.ts";
import { formatCount } from "../text/format.ts";
import { clip, lastOf } from "../text/layout.ts";
import { dim, type Line, linesOf, type Size, span } from "../text/line.ts";
import { loadSyntax } from "../text/syntax.ts";
import { isDumb, textStart } from "../text/visible.ts";
import { changePages } from "../view/change-lines.ts";
import { callPages } from "../view/inspector.ts";
import { type Overlay, type Page, pager } from "../view/pager.ts";
import { picker } from "../view/picker.ts";
import { helpLines, statusBar } from "../view/repl-lines.ts";
import { heightOf } from "../view/scroll.ts";
import type { Display } from "./display.ts";
import { GateController } from "./gate-controller.ts";
import type { Controls } from "./live-area.tsx";
import { SubmissionQueue } from "./submission-queue.ts";
import type { Terminal } from "./terminal.ts";

export interface ReplOptions extends Pick<Sources, "listFiles"> {
  readonly commands: readonly SlashCommand[];
  /** Where prompts are remembered across runs. Without it they are not saved. */
  readonly historyFile?: string;
  leave(): void;
  /** Ends this REPL, so that a new one takes over the draft. */
  restart(): void;
}

const QUEUED_LINES = 3;
/** An empty prompt, with the status line and the gap above it. */
const PROMPT_HEIGHT = 3;

/** These act on the screen alone, so they need not wait for a turn to end. */
const OWN_COMMANDS: readonly CommandInfo[] = [
  { name: "show", argument: "[N]", description: "Show call #N in full, or a task such as 4.2" },
  { name: "help", description: "List commands and keys" },
  { name: "exit", description: "Leave" },
];

/** Every command that the user can type. A file cannot take the name of a built-in one. */
function commandsOf(agent: Agent, given: readonly SlashCommand[]): CommandInfo[] {
  const builtIn = [...given, ...OWN_COMMANDS];
  const taken = ["quit", ...builtIn.map(({ name }) => name)];
  const fromFiles = agent.promptCommands().filter(({ name }) => !taken.includes(name.toLowerCase()));
  return [...builtIn, ...fromFiles.map((it) => ({ ...it, description: keepStart(it.description, 100) }))];
}

/** Sends each key to the pager, the gate or the prompt, and puts the live area together. */
export class Repl {
  readonly prompt: Prompt;
  readonly gates: GateController;
  readonly queue: SubmissionQueue;
  readonly #agent: Agent;
  readonly #display: Display;
  readonly #terminal: Terminal;
  readonly #options: ReplOptions;
  readonly #commands: readonly CommandInfo[];
  #pager: Overlay | undefined;
  #picker: Overlay | undefined;
  #leaving = false;

  constructor(agent: Agent, display: Display, terminal: Terminal, options: ReplOptions) {
    this.#agent = agent;
    this.#display = display;
    this.#terminal = terminal;
    this.#options = options;
    this.#commands = commandsOf(agent, options.commands);
    this.prompt = new Prompt({
      history: new PromptHistory(options.historyFile, (text) => display.print({ kind: "warning", text })),
      commands: this.#commands,
      root: display.options.root,
      listFiles: options.listFiles,
      redraw: () => display.drawSoon(),
      handOver: (file) => agent.allowReading(file),
      submit: (text) => this.#submit(text.trimEnd()),
    });
    this.gates = new GateController(display, () => this.prompt.draft.text !== "");
    this.queue = new SubmissionQueue(agent, display, (texts) => this.prompt.restore(texts));
  }

  press(keys: readonly Key[]): void {
    // An overlay hides the gate, so its keys only count as typing there.
    if (this.#overlay) this.gates.noteTyping();
    for (const key of this.#overlay ? keys : this.gates.offer(keys)) this.#press(key);
  }

  controls(size: Size): Controls {
    const card = this.#overlay ?? this.gates.card;
    return {
      card,
      prompt: card ? this.#promptUnderCard(size) : this.#fullPrompt(size),
      hint: this.queue.stopping ? "stopping; esc again to force" : "esc to interrupt",
      asking: this.gates.isOpen || this.#picker !== undefined,
    };
  }

  get #overlay(): Overlay | undefined {
    return this.#pager ?? this.#picker;
  }

  #press(key: Key): void {
    const { name } = key;
    const wasLeaving = this.#leaving;
    this.#leaving = false;
    if (name === "ctrl+z") this.#terminal.suspend();
    else if (this.#overlay) this.#overlay.press(key);
    else if (name === "ctrl+o") this.#inspect("");
    else if (name === "ctrl+l") this.#display.scrollAway();
    else if (name === "ctrl+d" && !this.prompt.draft.text && !this.queue.busy) this.#options.leave();
    else if (this.prompt.press(key, this.#display.size.width)) return;
    else if (name === "shift+tab") this.#nextMode();
    else if (name === "ctrl+g") void this.#editDraft();
    else if ((name === "escape" || name === "ctrl+c") && this.queue.busy) this.queue.interrupt();
    else if (name !== "ctrl+c") return;
    else if (this.prompt.draft.text) this.prompt.clear();
    else if (wasLeaving) this.#options.leave();
    else this.#leaving = true;
  }

  #nextMode(): void {
    // The gate hides the status line, so the user would not see the new mode.
    if (!this.gates.isOpen) this.#agent.setMode(this.#agent.status().nextMode);
  }

  async #editDraft(): Promise<void> {
    try {
      await this.prompt.editWith((text) => this.#terminal.lend(() => editInEditor(text)));
    } catch (error) {
      this.#display.print({ kind: "error", text: messageOf(error) });
    }
    // A gate may have opened unseen, and must not take the editor's last keys for an answer.
    this.gates.noteTyping();
    this.#display.draw();
  }

  #submit(text: string): boolean {
    if (text.startsWith("!")) return this.#submitShellCommand(text);
    const [, word, argument = ""] = /^\/([\w-]+)(?:\s+(.*))?$/s.exec(text) ?? [];
    const name = word?.toLowerCase();
    const command = this.#options.commands.find((candidate) => candidate.name === name);
    const startsTurn = this.#agent.isPromptCommand(/^\/(\S+)/.exec(text)?.[1] ?? "");
    if (command) {
      if (argument && !command.accepts?.test(argument)) return this.#refuse(`Use ${usageOf(command)}.`);
      const run = (): Promise<string> => command.run(argument, this.#commandScreen());
      if (command.onlyReports && this.queue.busy) void this.queue.report(text, run());
      else this.queue.enter({ text, command: run });
    } else if (name === "exit" || name === "quit") this.#options.leave();
    else if (name === "show") this.#inspect(argument);
    else if (name === "help") this.#display.printLines(helpLines(this.#commands, this.#display.size.width));
    else if (name === undefined || startsTurn) this.queue.enter({ text, startsTurn });
    else {
      this.#refuse(`Unknown command /${word}. /help lists the commands.`);
      // A mistyped command is quickly typed again, but a sentence that begins with a path must not be lost.
      return argument === "";
    }
    return true;
  }

  #submitShellCommand(text: string): boolean {
    const line = text.slice(1).trim();
    if (!line) return this.#refuse("Put a command after the !, as in !git status.");
    const showProgress = (output: string): void => this.#display.conversation.setPhase(textStart(output));
    const command = async (): Promise<string> => (await this.#agent.runCommand(line, showProgress)) || "(no output)";
    this.queue.enter({ text, command });
    return true;
  }

  /** Returns false, which keeps the text in the draft. */
  #refuse(why: string): false {
    this.#display.print({ kind: "error", text: `${why} To send this as a message, put a space before it.` });
    return false;
  }

  #commandScreen(): CommandScreen {
    const { draft } = this.prompt;
    const pick: CommandScreen["pick"] = (title, rows) =>
      new Promise((resolve) => {
        this.#picker = picker(title, rows, (index) => {
          this.#picker = undefined;
          resolve(index);
        });
        this.#display.draw();
      });
    return {
      pick: isDumb() ? undefined : pick,
      confirm: (question) => this.gates.confirm(question),
      showChanges: (report) => void this.#showChanges(report),
      setDraft: (text) => draft.load([text, draft.whole].filter(Boolean).join("\n"), "none"),
      restart: () => this.queue.stopAfterThis(this.#options.restart),
    };
  }

  /** Changes that fit the window stay in the scrollback, and others open in the pager. */
  async #showChanges(report: ChangeReport): Promise<void> {
    await loadSyntax();
    const display = this.#display;
    const { width, height } = display.size;
    const pages = changePages(report);
    const isShort = pages.length === 1 && report.files.every(({ hunks = "" }) => hunks.length < width * height);
    const parts = isShort || isDumb() ? pages.flatMap((page) => page.lines(width)) : undefined;
    if (parts && (isDumb() || heightOf(parts) <= height - PROMPT_HEIGHT)) return display.printLines(parts);
    this.#openPager(() => pages, pages[0]?.label ?? "");
    display.draw();
  }

  #inspect(argument: string): void {
    const display = this.#display;
    const { calls } = display.conversation;
    const wanted = argument.replace(/^#/, "") || String(calls.at(-1)?.number);
    const pages = (): Page[] => callPages(display.conversation.calls, display.options.root);
    const task = calls.findLast(({ tasks }) => tasks.length > 0)?.tasks[0];
    const text =
      calls.length > 0
        ? `Give a call's number, from ${calls[0]?.number} to ${calls.at(-1)?.number}${task ? `, or a task's, such as ${task.label}` : ""}.`
        : "There are no calls to show yet.";
    const page = pages().find(({ label }) => label === wanted);
    if (!page) display.print({ kind: "warning", text });
    else if (isDumb()) display.printLines(page.lines(display.size.width));
    else this.#openPager(pages, page.label);
  }

  #openPager(pages: () => readonly Page[], label: string): void {
    this.#pager = pager(pages, label, () => {
      this.#pager = undefined;
    });
  }

  #fullPrompt({ width, height }: Size): Line[] {
    const third = { width, height: Math.max(1, Math.floor(height / 3)) };
    const placeholder = this.queue.busy ? "Type to queue a message" : "Ask anything, or /help";
    const status = this.#leaving
      ? linesOf("Press Ctrl-C again to exit", "warn")
      : statusBar(this.#agent.status(), width);
    const draft = this.prompt.lines(third, isDumb() ? "" : placeholder);
    // The status goes above the draft, because terminals misplace the cursor when a resize wraps rows below it.
    return [...this.#queuedLines(width), ...status, ...draft, ...this.prompt.menuLines(third)];
  }

  /** While the gate or the pager is open, an empty draft takes no room. */
  #promptUnderCard({ width }: Size): Line[] {
    if (this.#pager) return this.gates.isOpen ? [clip([span("? Calls are waiting for approval", "warn")], width)] : [];
    if (isDumb()) return [];
    return this.prompt.draft.text ? this.prompt.lines({ width, height: 2 }, "") : this.#queuedLines(width);
  }

  #queuedLines(width: number): Line[] {
    const { waiting } = this.queue;
    const shown = lastOf(waiting, QUEUED_LINES).map((text) => textStart(text));
    const hidden = waiting.length - shown.length;
    const texts = hidden > 0 ? [`… ${formatCount(hidden, "earlier message")}`, ...shown] : shown;
    return texts.map((text) => clip([span("queued: ", "accent"), dim(text)], width));
  }
}
