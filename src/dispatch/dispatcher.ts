import type { Emit } from "../contract/event.ts";
import type { Strategy } from "../contract/footprint.ts";
import type { Approver } from "../contract/gate.ts";
import type { CallHooks } from "../contract/hooks.ts";
import type { Journal } from "../contract/journal.ts";
import type { TaskInfo } from "../contract/task.ts";
import type { Tool, ToolContext, ToolOutput } from "../contract/tool.ts";
import type { Policy } from "../policy/policy.ts";
import { Order } from "../schedule/order.ts";
import type { Slots } from "../schedule/slots.ts";
import type { GateRequest } from "./consent.ts";
import { DroppedFiles } from "./dropped-files.ts";
import { KnownFiles } from "./known-files.ts";

/** What one conversation's batches need. Conversations that share `activity` and `slots` share conflicts and limits. */
export interface Dispatcher {
  /** Set if the conversation is a task. */
  readonly task?: TaskInfo;
  readonly root: string;
  readonly strategy: Strategy;
  readonly tools: () => readonly Tool[];
  readonly activity: Activity;
  readonly slots: Slots;
  readonly policy: Policy;
  readonly hooks?: CallHooks;
  readonly approver: () => Approver | undefined;
  readonly journal: Journal;
  readonly outputPath: () => string;
  readonly emit: Emit;
  /** Runs a program's code. It is passed in, because a program is itself a user of the call runner. */
  readonly runProgram?: (code: string, context: ToolContext, dispatcher: Dispatcher) => Promise<ToolOutput>;
  /** Set on the copy with which a program makes its calls. `known` is how the program, and not the model, saw files. */
  readonly program?: { readonly known: KnownFiles };
  readonly others: OtherConversations;
  readonly known: KnownFiles;
  readonly dropped: DroppedFiles;
  /** The tools of which the user has been told how to declare a footprint. Tasks share it with their parent. */
  readonly advisedTools: Set<string>;
}

/** Makes the dispatcher of a new conversation. `parts` may be a copy of another one's, whose own state is replaced. */
export function newDispatcher(parts: Omit<Dispatcher, "others" | "known" | "dropped" | "advisedTools">): Dispatcher {
  const others = new OtherConversations(parts.activity, parts.task !== undefined);
  const known = new KnownFiles(parts.journal, (real) => others.haveEdited(real));
  return { advisedTools: new Set(), ...parts, others, known, dropped: new DroppedFiles() };
}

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
class OtherConversations {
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
