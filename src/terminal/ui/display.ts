import type { Agent } from "../../contract/agent.ts";
import { isProgram } from "../../contract/call.ts";
import { type FileDiff, type ReadableChange, worthNaming } from "../../contract/changes.ts";
import { type AgentEvent, now } from "../../contract/event.ts";
import { encodingIn, fileDiffs, netChanges } from "../../workspace/file-diffs.ts";
import { formatCount } from "../text/format.ts";
import { plainTextLines, wrapWords } from "../text/layout.ts";
import { dim, type Line, type Size, span } from "../text/line.ts";
import { loadSyntax } from "../text/syntax.ts";
import { isDumb } from "../text/visible.ts";
import type { TrackedCall } from "../view/batch-view.ts";
import { type ActivityOptions, activityLines, scrollbackLines } from "../view/conversation-lines.ts";
import { ConversationView, type ScrollbackItem } from "../view/conversation-view.ts";
import { allLines, type Part } from "../view/scroll.ts";
import { TASK_LIST_HEIGHT } from "../view/task-lines.ts";
import { type LiveArea, layOutFrame } from "./live-area.tsx";
import { Bell, dumbScreen, liveScreen, type Screen } from "./screen.ts";
import { type Paint, painter, type Theme } from "./theme.ts";

export interface DisplayOptions {
  readonly output: NodeJS.WriteStream;
  readonly root: string;
  readonly theme?: Theme;
  /** The commands to name in the line that ends a turn which changed files. */
  readonly changeHints?: readonly string[];
  /** `calls` adds calls and notices to the gate, and `all` adds the messages too. */
  readonly show: "gate" | "calls" | "all";
}

/** What the owner of a display puts below the running turn. */
export type Controls = Pick<LiveArea, "card" | "prompt"> & Pick<ActivityOptions, "hint" | "asking">;

const KEPT = { gate: ["lines", "warning"], calls: ["lines", "batch", "info", "warning"] };
/** How much is compared for one call's row, and for the line that ends a turn. The scrollback waits for both. */
const DIFF_LIMITS = { call: { files: 50, bytes: 2 ** 21 }, turn: { files: 1000, bytes: 2 ** 24 } };
const RUNNING_CALLS_HEIGHT = 4;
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
  #renderers = { whole: plainTextLines, streaming: plainTextLines };
  /** What answers and finished batches wait for, before they are written to the scrollback for good. */
  readonly #preparing = new Set<Promise<void>>();
  #markdown: Promise<void> | undefined;
  #syntax: Promise<void> | undefined;
  #held: ScrollbackItem[] = [];
  #changesInTurn: ReadableChange[] = [];
  #latestDiffs: Promise<void> | undefined;
  readonly #encodings = new Map<string, string>();
  #timer: NodeJS.Timeout | undefined;
  #due = Infinity;
  #notBefore = 0;
  #hidden = false;
  #isClosed = false;
  #settleTimer: NodeJS.Timeout | undefined;

  constructor(options: DisplayOptions, controls: (size: Size) => Controls) {
    this.#controls = controls;
    this.options = options;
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
    const { type } = event;
    const [inner, task] = type === "task_event" ? [event.event, event.task] : [event];
    if (type === "turn_start") this.#changesInTurn = [];
    if (type === "request") this.#loadMarkdown();
    if (inner.type === "call" && (inner.call.undoable || isProgram(inner.call))) this.#loadSyntax();
    if (type === "text" && event.text.includes("`") && this.conversation.text.includes("```")) this.#loadSyntax();
    if (inner.type === "call_changes") this.#addChanges(this.conversation.find(inner.id, task), inner.changes);
    if (type === "turn_end") this.#endTurn();
    else this.drawSoon();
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
    const { conversation, size } = this;
    const { show } = this.options;
    const controls = this.#controls(size);
    const showsTurn = show !== "gate" && !isDumb();
    const renderText = show === "all" ? this.#renderers.streaming : undefined;
    const activity = (room: Size): Line[] =>
      showsTurn ? activityLines(conversation, room, { ...controls, renderText, at: now() }) : [];
    const areCallsRunning = conversation.batch.by.running.size > 0;
    const runningHeight = conversation.batch.tasks.size > 0 ? TASK_LIST_HEIGHT : RUNNING_CALLS_HEIGHT;
    const area = { ...controls, activity, activityHeight: areCallsRunning ? runningHeight : 0 };
    const frame = layOutFrame(area, size, this.#paint);
    this.#screen.draw(this.#finalRows(), frame);
    // A slow machine gets fewer frames, so that drawing does not take the processor from the calls.
    this.#notBefore = now() + Math.max(FRAME_MS, Math.min(250, 3 * (now() - began)));
    const hasSpinner = controls.asking ? areCallsRunning : conversation.phase.kind !== "idle";
    if (showsTurn && hasSpinner) this.drawSoon(TICK_MS);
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
    if (!isDumb()) this.options.output.write(`${"\n".repeat(this.size.height)}\x1b[H`);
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
    this.options.output.off("resize", this.#onResize);
  }

  #addChanges(tracked: TrackedCall | undefined, changes: readonly ReadableChange[]): void {
    const encoding = encodingIn(tracked?.call);
    for (const change of changes) {
      this.#changesInTurn.push(change);
      if (encoding) this.#encodings.set(change.path, encoding);
    }
    if (!tracked) return;
    // An edit's own change has to stay ahead of those that its hooks make.
    this.#latestDiffs = this.#prepare(async () => {
      const [diffs] = await Promise.all([this.#diffsOf(worthNaming(changes), "call"), this.#latestDiffs]);
      tracked.diffs = [...(tracked.diffs ?? []), ...diffs];
    });
  }

  #endTurn(): void {
    this.draw();
    if (this.#changesInTurn.length === 0) return;
    const item: ScrollbackItem = { kind: "changes", files: [], hints: this.options.changeHints ?? [] };
    this.conversation.add(item);
    void this.#prepare(async () => {
      item.files = await this.#diffsOf(this.#changesInTurn.splice(0), "turn");
    });
  }

  async #diffsOf(steps: readonly ReadableChange[], scope: "call" | "turn"): Promise<FileDiff[]> {
    const { root } = this.options;
    return fileDiffs(await netChanges(steps), { root, limit: DIFF_LIMITS[scope], encodings: this.#encodings });
  }

  #finalRows(): string[] {
    const { show } = this.options;
    const added = this.conversation.take().filter(({ kind }) => show === "all" || KEPT[show].includes(kind));
    const items = [...this.#held, ...added];
    const answers = items.filter((item) => item.kind === "answer");
    if (answers.length > 0) this.#loadMarkdown();
    if (answers.some(({ text }) => /```|~~~/.test(text))) this.#loadSyntax();
    const mustWait = this.#preparing.size > 0 && !this.#isClosed;
    const waiting = mustWait ? items.findIndex(({ kind }) => ["answer", "batch", "changes"].includes(kind)) : -1;
    this.#held = waiting < 0 ? [] : items.splice(waiting);
    // A turn may have changed a file and then changed it back.
    const shown = items.filter((item) => item.kind !== "changes" || item.files.length > 0);
    return shown
      .flatMap((item) => [[], ...scrollbackLines(item, this.size.width, this.#renderers.whole)])
      .map(this.#paint);
  }

  #loadMarkdown(): void {
    if (this.options.show !== "all") return;
    this.#markdown ??= this.#prepare(async () => {
      const { markdown, streamingMarkdown } = await import("../text/markdown.ts");
      this.#renderers = { whole: markdown, streaming: streamingMarkdown() };
    });
  }

  #loadSyntax(): void {
    this.#syntax ??= this.#prepare(loadSyntax);
  }

  async #prepare(start: () => Promise<void>): Promise<void> {
    const work = start();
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
