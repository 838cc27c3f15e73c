import type { ReactNode } from "react";
import type { Agent, CommandScreen, SlashCommand } from "../../contract/agent.ts";
import type { ChangeReport } from "../../contract/changes.ts";
import { messageOf } from "../../contract/errors.ts";
import { keepStart } from "../../contract/text.ts";
import { type CommandInfo, usageOf } from "../input/completion.ts";
import type { Key } from "../input/keys.ts";
import { PromptHistory } from "../input/prompt-history.ts";
import { formatCount } from "../text/format.ts";
import { clip, lastOf } from "../text/layout.ts";
import { dim, type Line, type Panel, type Size, span } from "../text/line.ts";
import { loadSyntax } from "../text/syntax.ts";
import { isDumb, textStart } from "../text/visible.ts";
import { changePages } from "../view/change-lines.ts";
import { callPages } from "../view/inspector.ts";
import { type Page, Pager } from "../view/pager.ts";
import { Picker } from "../view/picker.ts";
import { helpLines, statusLines } from "../view/repl-lines.ts";
import { allLines, heightOf } from "../view/scroll.ts";
import type { Display } from "./display.ts";
import { GateController } from "./gate-controller.ts";
import { LiveArea, type LiveAreaProps } from "./live-area.tsx";
import { Prompt } from "./prompt.ts";
import { SubmissionQueue } from "./submission-queue.ts";

export interface ReplOptions {
  readonly commands: readonly SlashCommand[];
  readonly historyFile?: string;
  listFiles(): AsyncIterable<string>;
  /** Opens a text in the user's editor, and returns what they saved. */
  edit(text: string): Promise<string>;
  suspend(): void;
  leave(): void;
  restart(): void;
  /** What the draft holds at first. */
  readonly draft?: string;
}

const QUEUED_LINES = 3;
/** An empty prompt, with the status line and the gap above it. */
const PROMPT_HEIGHT = 3;
const AS_MESSAGE = "To send this as a message, put a space before it.";

/** These act on the screen alone, so they need not wait for a turn to end. */
const OWN_COMMANDS: readonly CommandInfo[] = [
  { name: "show", argument: "[N]", description: "Show call #N in full, or a task such as 4.2" },
  { name: "help", description: "List commands and keys" },
  { name: "exit", description: "Leave" },
];

/** Sends each key to the pager, the gate or the prompt, and puts the live area together. */
export class Repl {
  readonly gates: GateController;
  readonly queue: SubmissionQueue;
  readonly #agent: Agent;
  readonly #display: Display;
  readonly #options: ReplOptions;
  readonly #prompt: Prompt;
  readonly #commands: readonly CommandInfo[];
  #pager: Pager | undefined;
  #picker: Picker | undefined;
  #leaving = false;

  constructor(agent: Agent, display: Display, options: ReplOptions) {
    this.#agent = agent;
    this.#display = display;
    this.#options = options;
    const root = (): string => agent.status().root;
    const history = new PromptHistory(options.historyFile, (text) => display.print({ kind: "warning", text }));
    const builtIn = [...options.commands, ...OWN_COMMANDS];
    const isTaken = ({ name }: CommandInfo): boolean =>
      ["quit", ...builtIn.map((it) => it.name)].includes(name.toLowerCase());
    const fromFiles = agent.promptCommands().map((it) => ({ ...it, description: keepStart(it.description, 100) }));
    this.#commands = [...builtIn, ...fromFiles.filter((it) => !isTaken(it))];
    this.#prompt = new Prompt({
      history,
      commands: this.#commands,
      root,
      listFiles: options.listFiles,
      redraw: () => display.drawSoon(),
      handOver: (file) => agent.allowReading(file),
      submit: (text) => this.#submit(text),
    });
    this.gates = new GateController(display, { root, hasDraft: () => this.#prompt.draft.text !== "" });
    this.queue = new SubmissionQueue(agent, display, (texts) => this.#prompt.restore(texts));
    if (options.draft) this.#prompt.draft.load(options.draft, "none");
  }

  get draft(): string {
    return this.#prompt.draft.whole;
  }

  /** Whether a gate or a list waits for the user. */
  get isAsking(): boolean {
    return this.gates.isOpen || this.#picker !== undefined;
  }

  press(keys: readonly Key[]): void {
    this.#display.bell.keyPressed();
    if (this.#pager) this.gates.noteTyping();
    for (const key of this.#pager ? keys : this.gates.offer(keys)) this.#press(key);
    this.#display.draw();
  }

  view(size: Size): ReactNode {
    const asking = this.isAsking;
    const hint = this.queue.stopping ? "stopping; esc again to force" : "esc to interrupt";
    const card = this.#card();
    return (
      <LiveArea
        size={size}
        activity={(room) => this.#display.activity(room, { hint, asking })}
        activityHeight={this.#display.activityHeight}
        card={card}
        prompt={card ? this.#promptUnderCard(size) : this.#fullPrompt(size)}
      />
    );
  }

  #card(): LiveAreaProps["card"] {
    const [pager, picker] = [this.#pager, this.#picker];
    if (pager) return { tone: "accent", panel: (room) => [{ lines: pager.lines(room) }] };
    return picker ? { tone: "accent", panel: (room) => picker.panel(room) } : this.gates.card;
  }

  #press(key: Key): void {
    const { name } = key;
    const wasLeaving = this.#leaving;
    this.#leaving = false;
    if (name === "ctrl+z") this.#options.suspend();
    else if (this.#pager) this.#pager = this.#pager.press(key) ? this.#pager : undefined;
    else if (this.#picker) this.#picker.press(key);
    else if (name === "ctrl+o") this.#inspect("");
    else if (name === "ctrl+l") this.#display.scrollAway();
    else if (name === "ctrl+d" && !this.#prompt.draft.text && !this.queue.busy) this.#options.leave();
    else if (this.#prompt.press(key, this.#display.size.width)) return;
    else if (name === "shift+tab") this.#nextMode();
    else if (name === "ctrl+g") void this.#editDraft();
    else if ((name === "escape" || name === "ctrl+c") && this.queue.busy) this.queue.interrupt();
    else if (name !== "ctrl+c") return;
    else if (this.#prompt.draft.text) this.#prompt.clear();
    else if (wasLeaving) this.#options.leave();
    else this.#leaving = true;
  }

  #nextMode(): void {
    // The gate hides the status line, so the user would not see the new mode.
    if (!this.gates.isOpen) this.#agent.setMode(this.#agent.status().nextMode);
  }

  async #editDraft(): Promise<void> {
    const draft = this.#prompt.draft.whole;
    try {
      const edited = await this.#options.edit(draft);
      // A turn that failed meanwhile may have put unsent messages ahead of the draft.
      const { whole } = this.#prompt.draft;
      if (whole === draft) this.#prompt.setEdited(edited);
      else this.#prompt.draft.load(whole.slice(0, whole.length - draft.length) + edited, "none");
    } catch (error) {
      this.#display.print({ kind: "error", text: messageOf(error) });
    }
    // A gate may have opened unseen, and must not take the editor's last keys for an answer.
    this.gates.noteTyping();
    this.#display.draw();
  }

  #submit(typed: string): boolean {
    const text = typed.trimEnd();
    if (text.startsWith("!")) return this.#submitShellCommand(text);
    const [, word, argument = ""] = /^\/([\w-]+)(?:\s+(.*))?$/s.exec(text) ?? [];
    const name = word?.toLowerCase();
    const command = this.#options.commands.find((candidate) => candidate.name === name);
    if (command && argument && !command.accepts?.test(argument)) {
      this.#display.print({ kind: "error", text: `Use ${usageOf(command)}. ${AS_MESSAGE}` });
      return false;
    }
    const startsTurn = this.#agent.isPromptCommand(/^\/(\S+)/.exec(text)?.[1] ?? "");
    if (name === undefined) this.queue.enter({ text, startsTurn });
    else if (command?.onlyReports && this.queue.busy)
      void this.queue.report(text, command.run(argument, this.#commandScreen()));
    else if (command) this.queue.enter({ text, command: () => command.run(argument, this.#commandScreen()) });
    else if (name === "exit" || name === "quit") this.#options.leave();
    else if (name === "show") this.#inspect(argument);
    else if (name === "help")
      this.#display.print({ kind: "lines", lines: helpLines(this.#commands, this.#display.size.width) });
    else if (startsTurn) this.queue.enter({ text, startsTurn });
    else {
      this.#display.print({ kind: "error", text: `Unknown command /${word}. /help lists the commands. ${AS_MESSAGE}` });
      // A mistyped command is quickly typed again, but a sentence that begins with a path must not be lost.
      return argument === "";
    }
    return true;
  }

  #submitShellCommand(text: string): boolean {
    const line = text.slice(1).trim();
    const showProgress = (output: string): void => this.#display.conversation.setPhase(textStart(output));
    const command = async (): Promise<string> => (await this.#agent.runCommand(line, showProgress)) || "(no output)";
    if (line) this.queue.enter({ text, command });
    else this.#display.print({ kind: "error", text: `Put a command after the !, as in !git status. ${AS_MESSAGE}` });
    return line !== "";
  }

  #commandScreen(): CommandScreen {
    const pick: CommandScreen["pick"] = (title, rows) =>
      new Promise((resolve) => {
        this.#picker = new Picker(title, rows, (index) => {
          this.#picker = undefined;
          resolve(index);
        });
        this.#display.draw();
      });
    return {
      pick: isDumb() ? undefined : pick,
      confirm: (question) => this.gates.confirm(question),
      showChanges: (report) => void this.#showChanges(report),
      setDraft: (text) => this.#prompt.draft.load([text, this.draft].filter(Boolean).join("\n"), "none"),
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
    if (parts && (isDumb() || heightOf(parts) <= height - PROMPT_HEIGHT))
      return display.print({ kind: "lines", lines: allLines(parts) });
    this.#pager = new Pager(() => pages, pages[0]?.label ?? "");
    display.draw();
  }

  #inspect(argument: string): void {
    const display = this.#display;
    const { calls } = display.conversation;
    const { root } = this.#agent.status();
    const wanted = argument.replace(/^#/, "") || String(calls.at(-1)?.number);
    const pages = (): Page[] => callPages(display.conversation.calls, root);
    const task = calls.findLast(({ tasks }) => tasks.length > 0)?.tasks[0];
    const text =
      calls.length > 0
        ? `Give a call's number, from ${calls[0]?.number} to ${calls.at(-1)?.number}${task ? `, or a task's, such as ${task.label}` : ""}.`
        : "There are no calls to show yet.";
    const page = pages().find(({ label }) => label === wanted);
    if (!page) display.print({ kind: "warning", text });
    else if (isDumb()) display.print({ kind: "lines", lines: allLines(page.lines(display.size.width)) });
    else this.#pager = new Pager(pages, page.label);
  }

  #fullPrompt({ width, height }: Size): Panel[] {
    const third = { width, height: Math.max(1, Math.floor(height / 3)) };
    const placeholder = this.queue.busy ? "Type to queue a message" : "Ask anything, or /help";
    const status = this.#leaving
      ? [[span("Press Ctrl-C again to exit", "warn")]]
      : statusLines(this.#agent.status(), width);
    // The status goes above the draft, because terminals misplace the cursor when a resize wraps rows below it.
    return [
      { lines: [...this.#queuedLines(width), ...status] },
      ...this.#prompt.panel(third, isDumb() ? "" : placeholder),
      { lines: this.#prompt.menuLines(third) },
    ];
  }

  /** While the gate or the pager is open, an empty draft takes no room. */
  #promptUnderCard({ width }: Size): Panel[] {
    const waiting = clip([span("? Calls are waiting for approval", "warn")], width);
    if (this.#pager) return this.gates.isOpen ? [{ lines: [waiting] }] : [];
    if (isDumb()) return [];
    return this.#prompt.draft.text
      ? this.#prompt.panel({ width, height: 2 }, "")
      : [{ lines: this.#queuedLines(width) }];
  }

  #queuedLines(width: number): Line[] {
    const { waiting } = this.queue;
    const shown = lastOf(waiting, QUEUED_LINES).map((text) => textStart(text));
    const hidden = waiting.length - shown.length;
    const texts = hidden > 0 ? [`… ${formatCount(hidden, "earlier message")}`, ...shown] : shown;
    return texts.map((text) => clip([span("queued: ", "accent"), dim(text)], width));
  }
}
