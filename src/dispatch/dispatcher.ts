import type { Emit } from "../contract/event.ts";
import type { Strategy } from "../contract/footprint.ts";
import type { Approver } from "../contract/gate.ts";
import type { Journal } from "../contract/journal.ts";
import type { TaskInfo } from "../contract/task.ts";
import type { Tool } from "../contract/tool.ts";
import type { Policy } from "../policy/policy.ts";
import type { Order } from "../schedule/order.ts";
import type { Slots } from "../schedule/slots.ts";
import type { Outputs } from "../workspace/outputs.ts";

/** What one conversation's batches need. Conversations that share `order` and `slots` share conflicts and limits. */
export interface Dispatcher {
  /** Set if the conversation is a task. */
  readonly task?: TaskInfo;
  readonly root: string;
  readonly strategy: Strategy;
  readonly tools: () => readonly Tool[];
  /** The queue that keeps conflicting calls of different conversations apart. Each batch also has a queue of its own. */
  readonly order: Order;
  readonly slots: Slots;
  readonly policy: Policy;
  readonly approver: () => Approver | undefined;
  readonly journal: Journal;
  readonly outputs: Outputs;
  readonly emit: Emit;
}
