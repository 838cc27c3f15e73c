import { isProgram } from "../../contract/call.ts";
import { type FileDiff, type ReadableChange, worthNaming } from "../../contract/changes.ts";
import type { AgentEvent, Citation } from "../../contract/event.ts";
import { sumOf } from "../../contract/group-by.ts";
import { encodingIn, fileDiffs, netChanges } from "../../workspace/file-diffs.ts";
import { formatCount } from "../text/format.ts";
import { DASHED_BAR, hang, paragraphs, plainTextLines, prose, quoted } from "../text/layout.ts";
import { dim, type Line, linesOf, spaces, span } from "../text/line.ts";
import type { TextRenderer } from "../text/markdown.ts";
import { loadSyntax } from "../text/syntax.ts";
import { textStart } from "../text/visible.ts";
import { batchRecord } from "../view/batch-lines.ts";
import type { TrackedCall } from "../view/batch-view.ts";
import type { ConversationView, ScrollbackItem } from "../view/conversation-view.ts";
import { turnChangeLines } from "../view/diff-lines.ts";
import { taskLines } from "../view/task-lines.ts";

export interface ScrollbackOptions {
  readonly root: string;
  /** `calls` adds calls and notices to the gate, and `all` adds the messages too. */
  readonly show: "gate" | "calls" | "all";
  /** The commands to name in the line that ends a turn which changed files. */
  readonly changeHints?: readonly string[];
}

const KEPT = { gate: ["lines", "warning"], calls: ["lines", "batch", "info", "warning"] };
/** How much is compared for one call's row, and for the line that ends a turn. */
const DIFF_LIMITS = { call: { files: 50, bytes: 2 ** 21 }, turn: { files: 1000, bytes: 2 ** 24 } };
const USER_LINES = 12;
export const THINKING_LINES = 4;

/** What is in the scrollback cannot be redrawn, so an item waits here until its Markdown, colours and diffs are ready. */
export class Scrollback {
  renderers = { whole: plainTextLines, streaming: plainTextLines };
  readonly preparing = new Set<Promise<void>>();
  readonly #conversation: ConversationView;
  readonly #options: ScrollbackOptions;
  readonly #onReady: () => void;
  readonly #encodings = new Map<string, string>();
  #held: ScrollbackItem[] = [];
  #changesInTurn: ReadableChange[] = [];
  #latestDiffs: Promise<void> | undefined;
  #markdown: Promise<void> | undefined;
  #syntax: Promise<void> | undefined;

  constructor(conversation: ConversationView, options: ScrollbackOptions, onReady: () => void) {
    this.#conversation = conversation;
    this.#options = options;
    this.#onReady = onReady;
  }

  /** Starts early on what the event will need. */
  prepareFor(event: AgentEvent): void {
    const [inner, task] = event.type === "task_event" ? [event.event, event.task] : [event];
    if (event.type === "turn_start") this.#changesInTurn = [];
    if (event.type === "request") this.#loadMarkdown();
    if (event.type === "text" && event.text.includes("`") && this.#conversation.text.includes("```"))
      this.#loadSyntax();
    if (inner.type === "call" && (inner.call.undoable || isProgram(inner.call))) this.#loadSyntax();
    if (inner.type === "call_changes") this.#addChanges(this.#conversation.find(inner.id, task), inner.changes);
  }

  /** Adds the net change of the turn that has just ended, if a call changed a file. */
  endTurn(): void {
    if (this.#changesInTurn.length === 0) return;
    const item: ScrollbackItem = { kind: "changes", files: [], hints: this.#options.changeHints ?? [] };
    this.#conversation.add(item);
    void this.#prepare(async () => {
      item.files = await this.#diffsOf(this.#changesInTurn.splice(0), "turn");
    });
  }

  /** Draws the items that are ready, or all of them if they cannot wait. */
  take(width: number, canWait: boolean): Line[] {
    const { show } = this.#options;
    const added = this.#conversation.take().filter(({ kind }) => show === "all" || KEPT[show].includes(kind));
    const items = [...this.#held, ...added];
    const answers = items.filter((item) => item.kind === "answer");
    if (answers.length > 0) this.#loadMarkdown();
    if (answers.some(({ text }) => /```|~~~/.test(text))) this.#loadSyntax();
    const firstToWait = items.findIndex(({ kind }) => kind === "answer" || kind === "batch" || kind === "changes");
    this.#held = canWait && this.preparing.size > 0 && firstToWait >= 0 ? items.splice(firstToWait) : [];
    // A turn may have changed a file and then changed it back.
    const shown = items.filter((item) => item.kind !== "changes" || item.files.length > 0);
    return shown.flatMap((item) => [[], ...scrollbackLines(item, width, this.renderers.whole)]);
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

  async #diffsOf(steps: readonly ReadableChange[], scope: "call" | "turn"): Promise<FileDiff[]> {
    const { root } = this.#options;
    return fileDiffs(await netChanges(steps), { root, limit: DIFF_LIMITS[scope], encodings: this.#encodings });
  }

  #loadMarkdown(): void {
    if (this.#options.show !== "all") return;
    this.#markdown ??= this.#prepare(async () => {
      const { markdown, streamingMarkdown } = await import("../text/markdown.ts");
      this.renderers = { whole: markdown, streaming: streamingMarkdown() };
    });
  }

  #loadSyntax(): void {
    this.#syntax ??= this.#prepare(loadSyntax);
  }

  async #prepare(start: () => Promise<void>): Promise<void> {
    const work = start();
    this.preparing.add(work);
    await work;
    this.preparing.delete(work);
    this.#onReady();
  }
}

/** Draws an item for the scrollback. The terminal wraps code and addresses itself, so that they can be copied whole. */
export function scrollbackLines(item: ScrollbackItem, width: number, renderText: TextRenderer): Line[] {
  switch (item.kind) {
    case "user":
      return userLines(item.text, width);
    case "thinking":
      return firstLines(thinkingLines(item.text, width), THINKING_LINES);
    case "answer":
      return paragraphs([renderText(item.text, width), sourceLines(item.sources, width)]);
    case "batch":
      return [
        ...batchRecord(item.batch, width, item.at),
        ...taskLines(item.batch, { width, height: Infinity }, item.at),
      ];
    case "changes":
      return turnChangeLines(item.files, item.hints, width);
    case "info":
      return plainTextLines(item.text, width);
    case "warning":
      return hang(span("! ", "warn", "bold"), linesOf(item.text, "warn"), width);
    case "error":
      return hang(span("✗ ", "bad", "bold"), linesOf(item.text, "bad"), width);
    case "lines":
      return [...item.lines];
  }
}

/** A paste may be huge, so only its start is laid out. The rest is counted as if each character took one cell. */
function userLines(text: string, width: number): Line[] {
  const start = textStart(text, 2 * USER_LINES * width);
  const rest = text.slice(start.length).split("\n");
  const unseen = sumOf(rest, ({ length }) => Math.ceil(length / width) || 1) - 1;
  return firstLines(hang(span("> ", "accent", "bold"), linesOf(start, "bold"), width), USER_LINES, unseen);
}

export function thinkingLines(text: string, width: number): Line[] {
  const tidy = text.replaceAll("**", "").replace(/\n+/g, "\n").trim();
  return tidy ? quoted(prose(tidy, width - 2, "dim", "italic"), DASHED_BAR) : [];
}

function firstLines(lines: Line[], count: number, unseen = 0): Line[] {
  const more = lines.length + unseen - count;
  if (more <= 1) return lines;
  return [...lines.slice(0, count), [dim(`  … ${formatCount(more, "more line")}`)]];
}

function sourceLines(sources: readonly Citation[], width: number): Line[] {
  return sources.flatMap(({ title, url }, index) => {
    const marker = dim(`[${index + 1}] `);
    return [...hang(marker, linesOf(title), width), [spaces(marker.text.length), dim(url)]];
  });
}
