import { isProgram } from "../../contract/call.ts";
import { type FileDiff, type ReadableChange, worthNaming } from "../../contract/changes.ts";
import type { AgentEvent } from "../../contract/event.ts";
import { encodingIn, fileDiffs, netChanges } from "../../workspace/file-diffs.ts";
import { plainTextLines } from "../text/layout.ts";
import type { Line } from "../text/line.ts";
import { loadSyntax } from "../text/syntax.ts";
import type { TrackedCall } from "../view/batch-view.ts";
import { scrollbackLines } from "../view/conversation-lines.ts";
import type { ConversationView, ScrollbackItem } from "../view/conversation-view.ts";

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
