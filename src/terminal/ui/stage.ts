import type { ReactNode } from "react";
import { type AgentEvent, now } from "../../contract/event.ts";
import type { Line, Size } from "../text/line.ts";
import { type Prose, plainProse } from "../text/prose.ts";
import { type ActivityOptions, activityLines } from "../view/activity.ts";
import { Conversation, type Entry } from "../view/conversation.ts";
import { entryLines } from "../view/entry-lines.ts";
import { inkCanvas } from "./canvas.tsx";
import { dumbScreen, liveScreen, type Screen } from "./screen.ts";
import { isDumb, type Paint, painter, type Theme } from "./theme.ts";

export interface StageOptions {
  readonly output: NodeJS.WriteStream;
  readonly theme?: Theme;
  /** Whether the model's words are shown, and which entries reach the scrollback. */
  readonly words: boolean;
  readonly keeps?: (entry: Entry) => boolean;
  live(size: Size): ReactNode;
  /** Whether something on show moves with time. */
  moving(): boolean;
}

const FRAME_MS = 33;
const TICK_MS = 100;
/** During a drag, tmux reports a new size only every 250 ms, so a shorter pause does not mean that the drag is over. */
const SETTLE_MS = 400;

/** Decides when to draw. Events are drawn together, a frame apart, and nothing is scheduled while nothing moves. */
export class Stage {
  readonly conversation = new Conversation();
  readonly #options: StageOptions;
  readonly #screen: Screen;
  readonly #paint: Paint;
  readonly #canvas: ReturnType<typeof inkCanvas>;
  #prose: { whole: Prose; growing: Prose } | undefined;
  #loading: Promise<void> | undefined;
  #held: Entry[] = [];
  #timer: NodeJS.Timeout | undefined;
  #due = Infinity;
  #notBefore = 0;
  #hidden = false;
  #settleTimer: NodeJS.Timeout | undefined;

  constructor(options: StageOptions) {
    this.#options = options;
    this.#screen = (isDumb() ? dumbScreen : liveScreen)(options.output);
    this.#paint = painter(options.theme);
    this.#canvas = inkCanvas(this.#paint);
    options.output.on("resize", this.#onResize);
  }

  /** One column stays free, where terminals disagree about the cursor, and one row, so the window never scrolls. */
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

  readonly listen = (event: AgentEvent, at: number): void => {
    this.conversation.apply(event, at);
    if (event.type === "request") this.#loadMarkdown();
    if (event.type === "turn_end") this.draw();
    else this.drawSoon();
  };

  print(entry: Entry): void {
    this.conversation.add(entry);
    this.drawSoon();
  }

  activity(size: Size, options: Pick<ActivityOptions, "hint" | "asking">): Line[] {
    if (isDumb()) return [];
    const prose = this.#options.words ? (this.#prose?.growing ?? plainProse) : undefined;
    return activityLines(this.conversation, size, { ...options, prose, at: now() });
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
    const { rows, caret } = this.#canvas.compose(this.#options.live(size), size.width);
    const extra = Math.max(0, rows.length - size.height - 1);
    const frame = { rows: rows.slice(extra), caret: caret && { ...caret, row: Math.max(0, caret.row - extra) } };
    this.#screen.draw(this.#finalRows(), frame);
    // On a slow machine frames thin out, and the calls keep most of the time.
    this.#notBefore = now() + Math.max(FRAME_MS, Math.min(250, 3 * (now() - began)));
    if (this.#options.moving() && !isDumb()) this.drawSoon(TICK_MS);
  }

  /** Draws even during a resize, for a caller that is about to write to the terminal itself. */
  flush(): void {
    this.#endResize();
    this.draw();
  }

  /** Gives the screen back, as for Ctrl-Z. */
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

  /** Resolves once every entry can be drawn. */
  async settled(): Promise<void> {
    await this.#loading;
  }

  close(): void {
    this.conversation.end(now());
    this.#prose ??= { whole: plainProse, growing: plainProse };
    this.hide();
    this.#options.output.off("resize", this.#onResize);
    this.#canvas.close();
  }

  #finalRows(): string[] {
    const { keeps = () => true } = this.#options;
    const entries = [...this.#held, ...this.conversation.take().filter(keeps)];
    const waiting = this.#prose ? -1 : entries.findIndex(({ kind }) => kind === "answer");
    this.#held = waiting < 0 ? [] : entries.splice(waiting);
    if (waiting >= 0) this.#loadMarkdown();
    const prose = this.#prose?.whole ?? plainProse;
    return entries.flatMap((entry) => ["", ...entryLines(entry, this.size.width, prose).map(this.#paint)]);
  }

  #loadMarkdown(): void {
    if (!this.#options.words) return;
    this.#loading ??= import("../text/markdown.ts").then(({ markdown, growingMarkdown }) => {
      this.#prose = { whole: markdown, growing: growingMarkdown() };
      this.drawSoon();
    });
  }

  #unschedule(): void {
    clearTimeout(this.#timer);
    this.#due = Infinity;
  }

  /**
   * Erasing the live area takes knowing how the terminal has wrapped it. While a window is dragged, the size that we
   * know is already out of date, and a frame would erase too many rows or too few. So nothing is drawn until it rests.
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
