import { type FileDiff, type ReadableChange, worthNaming } from "../../contract/changes.ts";
import type { AgentEvent } from "../../contract/event.ts";
import { encodingIn, fileDiffs, netChanges } from "../../workspace/file-diffs.ts";
import type { TrackedCall } from "../view/batch-view.ts";
import type { ConversationView } from "../view/conversation-view.ts";

/** How much is compared for one call's row, and for the line that ends a turn. The scrollback waits for both. */
const LIMITS = { call: { files: 50, bytes: 2 ** 21 }, turn: { files: 1000, bytes: 2 ** 24 } };

/** Turns the changes that calls announce into the diffs that the screen shows. */
export class ChangeTracker {
  readonly #conversation: ConversationView;
  readonly #root: string;
  #inTurn: ReadableChange[] = [];
  #latest: Promise<void> | undefined;
  readonly #encodings = new Map<string, string>();

  constructor(conversation: ConversationView, root: string) {
    this.#conversation = conversation;
    this.#root = root;
  }

  /** If the event announces changes, this returns a promise that resolves once its call has their diffs. */
  take(event: AgentEvent): Promise<void> | undefined {
    if (event.type === "turn_start") this.#inTurn = [];
    const [inner, task] = event.type === "task_event" ? [event.event, event.task] : [event];
    if (inner.type !== "call_changes") return undefined;
    const tracked = this.#conversation.find(inner.id, task);
    const encoding = encodingIn(tracked?.call);
    for (const change of inner.changes) {
      this.#inTurn.push(change);
      if (encoding) this.#encodings.set(change.path, encoding);
    }
    if (tracked) this.#latest = this.#addDiffs(tracked, worthNaming(inner.changes), this.#latest);
    return this.#latest;
  }

  /** The net change of the turn that has just ended. It returns nothing if no call changed a file. */
  endTurn(): Promise<FileDiff[]> | undefined {
    const steps = this.#inTurn.splice(0);
    return steps.length > 0 ? this.#diffsOf(steps, LIMITS.turn) : undefined;
  }

  async #addDiffs(tracked: TrackedCall, changes: readonly ReadableChange[], earlier: unknown): Promise<void> {
    // An edit's own change has to stay ahead of those that its hooks make.
    const [diffs] = await Promise.all([this.#diffsOf(changes, LIMITS.call), earlier]);
    tracked.diffs = [...(tracked.diffs ?? []), ...diffs];
  }

  async #diffsOf(steps: readonly ReadableChange[], limit: (typeof LIMITS)["call"]): Promise<FileDiff[]> {
    return fileDiffs(await netChanges(steps), { root: this.#root, limit, encodings: this.#encodings });
  }
}
