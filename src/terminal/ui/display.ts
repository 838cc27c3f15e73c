import type { ReactNode } from "react";
import type { Agent } from "../../contract/agent.ts";
import { isProgram } from "../../contract/call.ts";
import { type AgentEvent, now } from "../../contract/event.ts";
import { formatCount } from "../text/format.ts";
import { plainTextLines, type TextRenderer } from "../text/layout.ts";
import { dim, type Line, type Size } from "../text/line.ts";
import { loadSyntax } from "../text/syntax.ts";
import { isDumb } from "../text/visible.ts";
import { type ActivityOptions, activityLines, scrollbackLines } from "../view/conversation-lines.ts";
import { ConversationView, type ScrollbackItem } from "../view/conversation-view.ts";
import { bannerLines } from "../view/repl-lines.ts";
import { TASK_LIST_HEIGHT } from "../view/task-lines.ts";
import { ChangeTracker } from "./change-tracker.ts";
import { layOutFrame } from "./live-area.tsx";
import { Bell, dumbScreen, liveScreen, type Screen } from "./screen.ts";
import { type Paint, painter, type Theme } from "./theme.ts";

export interface DisplayOptions {
  readonly output: NodeJS.WriteStream;
  readonly root: string;
  readonly theme?: Theme;
  /** The commands to name in the line that ends a turn which changed files. */
  readonly changeHints?: () => readonly string[];
  /** Whether the model's text is shown. */
  readonly showsText: boolean;
  readonly keeps?: (item: ScrollbackItem) => boolean;
  live(size: Size): ReactNode;
  /** Whether something on the screen changes with time, such as a spinner. */
  isAnimated(): boolean;
}

const RUNNING_CALLS_HEIGHT = 4;
const FRAME_MS = 33;
const TICK_MS = 100;
/** During a drag, tmux reports a new size only every 250 ms, so a shorter pause does not mean that the drag is over. */
const SETTLE_MS = 400;

/** Decides when to draw. Events that come close together share a frame, and an idle screen sets no timer. */
export class Display {
  readonly conversation = new ConversationView();
  readonly bell: Bell;
  readonly #options: DisplayOptions;
  readonly #screen: Screen;
  readonly #changes: ChangeTracker;
  readonly #paint: Paint;
  #renderers: { whole: TextRenderer; streaming: TextRenderer } | undefined;
  /** What answers and finished batches wait for, before they are written to the scrollback for good. */
  readonly #preparing = new Set<Promise<unknown>>();
  #markdown: Promise<void> | undefined;
  #syntax: Promise<void> | undefined;
  #held: ScrollbackItem[] = [];
  #timer: NodeJS.Timeout | undefined;
  #due = Infinity;
  #notBefore = 0;
  #hidden = false;
  #isClosed = false;
  #settleTimer: NodeJS.Timeout | undefined;

  constructor(options: DisplayOptions) {
    this.#options = options;
    this.bell = new Bell(options.output);
    this.#screen = (isDumb() ? dumbScreen : liveScreen)(options.output);
    this.#changes = new ChangeTracker(this.conversation, options.root);
    this.#paint = painter(options.theme);
    options.output.on("resize", this.#onResize);
  }

  /** The last column stays free because terminals disagree about it, and the last row so that nothing scrolls. */
  get size(): Size {
    const { columns, rows } = this.#options.output;
    return { width: Math.max(12, (columns || 80) - 1), height: Math.max(2, (rows || 24) - 1) };
  }

  /** While this is true, the screen may be out of date. */
  get isResizing(): boolean {
    return this.#settleTimer !== undefined;
  }

  get callsRunning(): boolean {
    return this.conversation.batch.by.running.size > 0;
  }

  /** How many rows the running calls or tasks need while a gate or the inspector is open. */
  get activityHeight(): number {
    if (!this.callsRunning) return 0;
    return this.conversation.batch.tasks.size > 0 ? TASK_LIST_HEIGHT : RUNNING_CALLS_HEIGHT;
  }

  readonly listen = (event: AgentEvent, at: number): void => {
    this.conversation.apply(event, at);
    const { type } = event;
    const inner = type === "task_event" ? event.event : event;
    if (type === "request") this.#loadMarkdown();
    if (inner.type === "call" && (inner.call.undoable || isProgram(inner.call))) this.#loadSyntax();
    if (type === "text" && event.text.includes("`") && this.conversation.text.includes("```")) this.#loadSyntax();
    const comparing = this.#changes.take(event);
    if (comparing) void this.#prepare(comparing);
    if (type === "turn_end") this.#endTurn();
    else this.drawSoon();
  };

  print(item: ScrollbackItem): void {
    this.conversation.add(item);
    this.drawSoon();
  }

  activity(size: Size, options: Pick<ActivityOptions, "hint" | "asking">): Line[] {
    if (isDumb()) return [];
    const renderText = this.#options.showsText ? (this.#renderers?.streaming ?? plainTextLines) : undefined;
    return activityLines(this.conversation, size, { ...options, renderText, at: now() });
  }

  drawSoon(delay = 0): void {
    const due = Math.max(now() + delay, this.#notBefore);
    if (due >= this.#due || this.#hidden) return;
    clearTimeout(this.#timer);
    this.#due = due;
    this.#timer = setTimeout(() => this.draw(), due - now());
  }

  draw(): void {
    this.#unschedule();
    if (this.#hidden || this.isResizing) return;
    const began = now();
    const { size } = this;
    const { rows, caret } = layOutFrame(this.#options.live(size), size.width, this.#paint);
    const extra = Math.max(0, rows.length - size.height - 1);
    const frame = { rows: rows.slice(extra), caret: caret && { ...caret, row: Math.max(0, caret.row - extra) } };
    this.#screen.draw(this.#finalRows(), frame);
    // A slow machine gets fewer frames, so that drawing does not take the processor from the calls.
    this.#notBefore = now() + Math.max(FRAME_MS, Math.min(250, 3 * (now() - began)));
    if (this.#options.isAnimated() && !isDumb()) this.drawSoon(TICK_MS);
  }

  /** Draws even during a resize, for a caller that is about to write to the terminal itself. */
  flush(): void {
    this.#endResize();
    this.draw();
  }

  /** Erases the live area and stops drawing, as before Ctrl-Z. */
  hide(): void {
    this.#unschedule();
    this.#endResize();
    if (!this.#hidden) this.#screen.draw(this.#finalRows(), { rows: [] });
    this.#hidden = true;
  }

  show(): void {
    this.#hidden = false;
    if (!this.isResizing) this.#screen.invalidate();
    this.draw();
  }

  /** Moves what is in the window up into the scrollback, as Ctrl-L does in a shell. */
  scrollAway(): void {
    this.hide();
    if (!isDumb()) this.#options.output.write(`${"\n".repeat(this.size.height)}\x1b[H`);
    this.show();
  }

  /** Resolves once nothing is held back from the scrollback. */
  async settled(): Promise<void> {
    await Promise.all(this.#preparing);
  }

  close(): void {
    this.bell.cancel();
    this.conversation.end(now());
    this.#isClosed = true;
    this.hide();
    this.#options.output.off("resize", this.#onResize);
  }

  #endTurn(): void {
    this.draw();
    const comparing = this.#changes.endTurn();
    if (!comparing) return;
    const item: ScrollbackItem = { kind: "changes", files: [], hints: this.#options.changeHints?.() ?? [] };
    this.conversation.add(item);
    const fillIn = async (): Promise<void> => {
      item.files = await comparing;
    };
    void this.#prepare(fillIn());
  }

  #finalRows(): string[] {
    const { keeps = () => true } = this.#options;
    const items = [...this.#held, ...this.conversation.take().filter(keeps)];
    const answers = items.filter((item) => item.kind === "answer");
    if (answers.length > 0) this.#loadMarkdown();
    if (answers.some(({ text }) => /```|~~~/.test(text))) this.#loadSyntax();
    const mustWait = this.#preparing.size > 0 && !this.#isClosed;
    const waiting = mustWait ? items.findIndex(({ kind }) => ["answer", "batch", "changes"].includes(kind)) : -1;
    this.#held = waiting < 0 ? [] : items.splice(waiting);
    const renderText = this.#renderers?.whole ?? plainTextLines;
    // A turn may have changed a file and then changed it back.
    const shown = items.filter((item) => item.kind !== "changes" || item.files.length > 0);
    return shown.flatMap((item) => ["", ...scrollbackLines(item, this.size.width, renderText).map(this.#paint)]);
  }

  #loadMarkdown(): void {
    if (!this.#options.showsText) return;
    this.#markdown ??= this.#prepare(
      import("../text/markdown.ts").then(({ markdown, streamingMarkdown }) => {
        this.#renderers = { whole: markdown, streaming: streamingMarkdown() };
      }),
    );
  }

  #loadSyntax(): void {
    this.#syntax ??= this.#prepare(loadSyntax());
  }

  async #prepare(work: Promise<void>): Promise<void> {
    this.#preparing.add(work);
    await work;
    this.#preparing.delete(work);
    this.drawSoon();
  }

  #unschedule(): void {
    clearTimeout(this.#timer);
    this.#due = Infinity;
  }

  /**
   * To erase the live area we must know how the terminal has wrapped it. While the window is being dragged, the size
   * that we know is out of date, so nothing is drawn until the size stops changing.
   */
  readonly #onResize = (): void => {
    clearTimeout(this.#settleTimer);
    this.#settleTimer = setTimeout(() => this.flush(), SETTLE_MS);
  };

  #endResize(): void {
    if (!this.isResizing) return;
    clearTimeout(this.#settleTimer);
    this.#settleTimer = undefined;
    this.#screen.invalidate();
  }
}

/** Starts the screen on the agent's present conversation: the banner, and its latest work if it was resumed. */
export function showOpening(agent: Agent, display: Display): void {
  const { conversation } = display;
  display.print({ kind: "lines", lines: bannerLines(agent.status(), display.size.width) });
  conversation.calls = [];
  const { omitted, steps } = agent.replay();
  if (omitted > 0) display.print({ kind: "lines", lines: [[dim(`… ${formatCount(omitted, "earlier message")}`)]] });
  for (const { callsBefore, events } of steps) {
    conversation.lastNumber = callsBefore;
    for (const [event, at] of events) display.listen(event, at);
    conversation.end(events.at(-1)?.[1] ?? 0);
  }
  conversation.lastNumber = agent.status().pastCalls;
}
