import type { CallId, CallInfo, CallState } from "./call.ts";
import type { ReadableChange } from "./changes.ts";
import type { TaskEnding, TaskInfo } from "./task.ts";
import type { Usage } from "./usage.ts";

/** What happens in a conversation, in order. Listeners only watch. Every text is raw and untrusted. */
export type AgentEvent =
  | { readonly type: "turn_start" }
  /** The user's words have joined the history. Words typed in mid-turn wait for this. */
  | { readonly type: "user"; readonly text: string }
  | { readonly type: "request"; readonly model: string }
  /** The next piece of the reply that is streaming. */
  | { readonly type: "text" | "thinking"; readonly text: string }
  /** The model has begun to write a call's input, which may take long. */
  | { readonly type: "composing"; readonly name: string }
  /** The attempt failed. Its text, thinking and calls are void; the same request is sent again after `waitMs`. */
  | { readonly type: "retry"; readonly attempt: number; readonly waitMs: number; readonly reason: string }
  /** The reply is whole. If it is not `kept`, its text and calls are void. */
  | {
      readonly type: "reply";
      readonly stopReason: string;
      readonly text: string;
      readonly sources: readonly Citation[];
      readonly usage: Usage;
      readonly kept: boolean;
    }
  /** A call is known, often before its reply has ended. It is waiting until a `call_state` says otherwise. */
  | { readonly type: "call"; readonly call: CallInfo }
  | { readonly type: "call_state"; readonly id: CallId; readonly state: CallState }
  | { readonly type: "call_progress"; readonly id: CallId; readonly line: string }
  /** A running call has made these changes, by an edit or as a `workspace-write` command. It may make more. */
  | { readonly type: "call_changes"; readonly id: CallId; readonly changes: readonly ReadableChange[] }
  /** Every client call of the reply has ended. A server call may still be running, and end in the next reply. */
  | { readonly type: "batch_end" }
  /** What a request cost, be it a reply, a failed attempt or a summary. */
  | { readonly type: "spent"; readonly usage: Usage }
  | { readonly type: "notice"; readonly level: "info" | "warning"; readonly text: string }
  /** A task is known. It waits until its own `turn_start`, and may end without ever starting. */
  | { readonly type: "task"; readonly task: TaskInfo }
  /** Something happened in the task with this id. Call ids are unique only within one task. */
  | { readonly type: "task_event"; readonly task: string; readonly event: AgentEvent }
  | { readonly type: "task_end"; readonly task: string; readonly ending: TaskEnding }
  /** Whatever was still streaming or running is over. */
  | { readonly type: "turn_end"; readonly outcome: TurnOutcome };

/** `at` is a reading of `now()`. */
export type Listener = (event: AgentEvent, at: number) => void;
export type Emit = (event: AgentEvent) => void;
export type Warn = (text: string) => void;

export const warnVia =
  (emit: Emit): Warn =>
  (text) =>
    emit({ type: "notice", level: "warning", text });

/** Milliseconds since 1970, from a clock that never runs backwards. */
export const now = (): number => performance.timeOrigin + performance.now();

export interface Citation {
  readonly url: string;
  readonly title: string;
}

/** How a user's turn ended. `stopReason` is the API's, or one of ours such as `max_turns`. */
export type TurnOutcome =
  | {
      readonly status: "finished";
      readonly stopReason: string;
      readonly text: string;
      readonly sources: readonly Citation[];
    }
  | { readonly status: "unfinished"; readonly stopReason: string; readonly text: string; readonly message: string }
  | { readonly status: "interrupted"; readonly stopReason: "interrupted" }
  /** `usage`: the user has something to put right, such as a missing key. */
  | {
      readonly status: "failed";
      readonly stopReason: "error";
      readonly message: string;
      readonly fault: "usage" | "service";
    };
