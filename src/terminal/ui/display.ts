import type { Agent } from "../../contract/agent.ts";
import { type AgentEvent, now } from "../../contract/event.ts";
import { formatCount } from "../text/format.ts";
import { wrapWords } from "../text/layout.ts";
import { dim, type Size, span } from "../text/line.ts";
import { isDumb } from "../text/visible.ts";
import { ConversationView, type ScrollbackItem } from "../view/conversation-view.ts";
import { allLines, type Part } from "../view/scroll.ts";
import { type Controls, layOutFrame } from "./live-area.tsx";
import { Bell, dumbScreen, type Frame, liveScreen, type Screen } from "./screen.ts";
import { Scrollback, type ScrollbackOptions } from "./scrollback.ts";
import { type Paint, painter, type Theme } from "./theme.ts";

export interface DisplayOptions extends ScrollbackOptions {
  readonly output: NodeJS.WriteStream;
  readonly theme?: Theme;
}

const FRAME_MS = 33;
const TICK_MS = 100;
/** During a drag, tmux reports a new size only every 250 ms, so a shorter pause does not mean that the drag is over. */
const SETTLE_MS = 400;

/** Decides when to draw. Events that come close together share a frame, and an idle screen sets no timer. */
export class Display {
  readonly conversation = new ConversationView();
  readonly bell: Bell;
  readonly options: DisplayOptions;
  readonly #controls: (size: Size) => Controls;
  readonly #screen: Screen;
  readonly #paint: Paint;
  readonly #scrollback: Scrollback;
  #timer: NodeJS.Timeout | undefined;
  #due = Infinity;
  #notBefore = 0;
  #hidden = false;
  #isClosed = false;
  #settleTimer: NodeJS.Timeout | undefined;

  constructor(options: DisplayOptions, controls: (size: Size) => Controls) {
    this.options = options;
    this.#controls = controls;
    this.#scrollback = new Scrollback(this.conversation, options, () => this.drawSoon());
    this.bell = new Bell(options.output);
    this.#screen = (isDumb() ? dumbScreen : liveScreen)(options.output);
    this.#paint = painter(options.theme);
    options.output.on("resize", this.#onResize);
  }

  /** The last column stays free because terminals disagree about it, and the last row so that nothing scrolls. */
  get size(): Size {
    const { columns, rows } = this.options.output;
    return { width: Math.max(12, (columns || 80) - 1), height: Math.max(2, (rows || 24) - 1) };
  }

  /** While this is true, the screen may be out of date. */
  get isResizing(): boolean {
    return this.#settleTimer !== undefined;
  }

  readonly listen = (event: AgentEvent, at: number): void => {
    this.conversation.apply(event, at);
    this.#scrollback.prepareFor(event);
    if (event.type === "turn_end") {
      // The answer is drawn first, so that it does not wait for the turn's diffs.
      this.draw();
      this.#scrollback.endTurn();
    } else this.drawSoon();
  };

  print(item: ScrollbackItem): void {
    this.conversation.add(item);
    this.drawSoon();
  }

  printLines(parts: readonly Part[]): void {
    this.print({ kind: "lines", lines: allLines(parts) });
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
    const controls = this.#controls(size);
    const turn = this.options.show === "gate" || isDumb() ? undefined : this.conversation;
    const renderText = this.options.show === "all" ? this.#scrollback.renderers.streaming : undefined;
    this.#write(layOutFrame({ ...controls, size, turn, renderText, at: began }, this.#paint));
    // A slow machine gets fewer frames, so that drawing does not take the processor from the calls.
    this.#notBefore = now() + Math.max(FRAME_MS, Math.min(250, 3 * (now() - began)));
    const hasSpinner = turn && (controls.asking ? turn.batch.by.running.size > 0 : turn.phase.kind !== "idle");
    if (hasSpinner) this.drawSoon(TICK_MS);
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
    if (!this.#hidden) this.#write({ rows: [] });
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
    if (!isDumb()) this.options.output.write(`${"\n".repeat(this.size.height)}\x1b[H`);
    this.show();
  }

  /** Resolves once nothing is held back from the scrollback. */
  async settled(): Promise<void> {
    await Promise.all(this.#scrollback.preparing);
  }

  close(): void {
    this.bell.cancel();
    this.conversation.end(now());
    this.#isClosed = true;
    this.hide();
    this.options.output.off("resize", this.#onResize);
  }

  #write(frame: Frame): void {
    this.#screen.draw(this.#scrollback.take(this.size.width, !this.#isClosed).map(this.#paint), frame);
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
  const { root, pastCalls } = agent.status();
  display.printLines(wrapWords([span("parallel-agent", "bold", "accent"), dim(`  ${root}`)], display.size.width));
  conversation.calls = [];
  const { omitted, steps } = agent.replay();
  if (omitted > 0) display.printLines([[dim(`… ${formatCount(omitted, "earlier message")}`)]]);
  for (const { callsBefore, events } of steps) {
    conversation.lastNumber = callsBefore;
    for (const [event, at] of events) display.listen(event, at);
    conversation.end(events.at(-1)?.[1] ?? 0);
  }
  conversation.lastNumber = pastCalls;
}
