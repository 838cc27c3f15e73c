import type { CallId, CallInfo } from "./call.ts";
import type { TaskInfo } from "./task.ts";

/** The port through which a person is asked. It is never asked twice at once. */
export interface Approver {
  /** Settles soon after `signal` aborts; the answer is then ignored. */
  ask(questions: readonly Question[], signal: AbortSignal): Promise<readonly Answer[]>;
}

export interface Question {
  readonly call: CallInfo;
  /** Set if a task asks, and not the main conversation. */
  readonly task?: TaskInfo;
  /** A program has not made this call yet, and may never make it. No event has told of it. */
  readonly rehearsed?: true;
  readonly preview: Preview;
  /** Why it asks, when that is more than being an action: `reads a secret`, `writes outside the workspace: /etc/hosts`. */
  readonly concern?: string;
  /** What "always allow" would add. Empty when no rule can cover this call. */
  readonly rules: readonly string[];
}

/** Whole and raw: whoever shows it makes control characters visible. */
export type Preview =
  /** Unified hunks, each opening with `@@`, against the file as the batch's earlier edits leave it. */
  | { readonly kind: "diff"; readonly path: string; readonly isNew: boolean; readonly hunks: string }
  | { readonly kind: "text"; readonly text: string };

/** A question that gets no answer is asked again, unless a rule from an `always` now covers it. */
export type Answer =
  | { readonly id: CallId; readonly choice: "approve" }
  /** With `save`, the rules also hold in every later conversation in this workspace. */
  | { readonly id: CallId; readonly choice: "always"; readonly save?: boolean }
  | { readonly id: CallId; readonly choice: "deny"; readonly reason?: string };

/** A call that needed consent when nobody could be asked, and the rules that would have allowed it. */
export interface UnapprovedCall {
  readonly call: CallInfo;
  readonly rules: readonly string[];
}
