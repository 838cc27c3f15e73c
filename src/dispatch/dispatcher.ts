import type { Emit } from "../contract/event.ts";
import type { Strategy } from "../contract/footprint.ts";
import type { Approver } from "../contract/gate.ts";
import type { CallHooks } from "../contract/hooks.ts";
import type { Journal } from "../contract/journal.ts";
import type { TaskInfo } from "../contract/task.ts";
import type { Tool, ToolContext, ToolOutput } from "../contract/tool.ts";
import type { Policy } from "../policy/policy.ts";
import type { Slots } from "../schedule/slots.ts";
import { DroppedFiles } from "./dropped-files.ts";
import { KnownFiles } from "./known-files.ts";
import { type Activity, OtherConversations } from "./other-conversations.ts";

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
  readonly runProgram: (code: string, context: ToolContext, dispatcher: Dispatcher) => Promise<ToolOutput>;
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
