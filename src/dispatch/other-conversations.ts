import type { Approver } from "../contract/gate.ts";
import { Order } from "../schedule/order.ts";
import type { GateRequest } from "./ask.ts";

/** What the conversations of one agent have done. It names them by number, so that it keeps none of them in memory. */
export class Activity {
  /** The queue that keeps conflicting calls of different conversations apart. Each batch also has a queue of its own. */
  readonly order = new Order();
  conversations = 0;
  actions = 0;
  /** By real path: who last edited the file, and how many conversations had begun by then. */
  readonly lastEdits = new Map<string, { by: number; byTask: boolean; conversations: number }>();
  /** An approver is in this map while it is busy, with the requests that wait for its next gate. */
  readonly busyApprovers = new Map<Approver, GateRequest[]>();
  readonly watchers = new Set<{ conversation: number; edited: Set<string> }>();
}

/** Tells one conversation what the others that share its scheduler have changed, and tells them of its own changes. */
export class OtherConversations {
  readonly #activity: Activity;
  readonly #number: number;
  readonly #isTask: boolean;
  #ownActions = 0;

  constructor(activity: Activity, isTask: boolean) {
    this.#activity = activity;
    this.#number = ++activity.conversations;
    this.#isTask = isTask;
  }

  get mayExist(): boolean {
    return this.#isTask || this.#activity.conversations > 1;
  }

  /** How many actions the others have ended. While this stays the same, they have finished no change. */
  get actionCount(): number {
    return this.#activity.actions - this.#ownActions;
  }

  /** Whether the file's last edit was made by another task, or by another conversation since this one began. */
  haveEdited(real: string): boolean {
    const edit = this.#activity.lastEdits.get(real);
    return !!edit && edit.by !== this.#number && (edit.byTask || edit.conversations >= this.#number);
  }

  /** Collects the real paths of the files that the others edit, until `stop` is called. */
  watchEdits(): { edited: ReadonlySet<string>; stop(): void } {
    const watcher = { conversation: this.#number, edited: new Set<string>() };
    this.#activity.watchers.add(watcher);
    return { edited: watcher.edited, stop: () => this.#activity.watchers.delete(watcher) };
  }

  announceAction(): void {
    this.#activity.actions++;
    this.#ownActions++;
  }

  announceEdit(real: string): void {
    const { lastEdits, watchers, conversations } = this.#activity;
    lastEdits.set(real, { by: this.#number, byTask: this.#isTask, conversations });
    for (const { conversation, edited } of watchers) if (conversation !== this.#number) edited.add(real);
  }
}
