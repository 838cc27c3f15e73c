import type { CallId, CallInfo } from "./call.ts";
import type { TaskInfo } from "./task.ts";

/** What runs without a question: reads and checks, also edits, or reads and checks with all else refused. */
export const MODES = ["ask", "accept-edits", "read-only"] as const;
export type Mode = (typeof MODES)[number];

/** What the user has chosen during a conversation: the mode, and the rules that "always" has added to it. */
export interface ConversationConsent {
  readonly mode: Mode;
  readonly rules: readonly string[];
}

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
  /** Accepting edits would cover this call. */
  readonly isEdit?: boolean;
}

/** Whole and raw: whoever shows it makes control characters visible. */
export type Preview =
  /** Unified hunks, each opening with `@@`, against the file as the batch's earlier edits leave it. */
  | { readonly kind: "diff"; readonly path: string; readonly isNew: boolean; readonly hunks: string }
  | { readonly kind: "text"; readonly text: string };

/** A question that gets no answer is asked again, unless a new rule or mode now covers it. */
export type Answer =
  | { readonly id: CallId; readonly choice: "approve" }
  /** With `save`, the rules also hold in every later conversation in this workspace. */
  | { readonly id: CallId; readonly choice: "always"; readonly save?: boolean }
  /** Approves the call, and accepts edits from now on. */
  | { readonly id: CallId; readonly choice: "accept-edits" }
  | { readonly id: CallId; readonly choice: "deny"; readonly reason?: string };

/** A call that needed consent when nobody could be asked, and the rules that would have allowed it. */
export type UnapprovedCall = Pick<Question, "call" | "rules" | "isEdit">;
