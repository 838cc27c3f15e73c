import type { CallId } from "./call.ts";

/** A conversation that the model has started with `delegate`. */
export interface TaskInfo {
  /** Unique in the parent conversation. */
  readonly id: string;
  /** The `delegate` call that it belongs to, and its place among that call's tasks, counted from 1. */
  readonly call: CallId;
  readonly number: number;
  readonly title: string;
  readonly prompt: string;
  /** A `read` task has the rights of read-only mode. */
  readonly access: "read" | "write";
}

export interface TaskEnding {
  readonly status: "finished" | "unfinished" | "failed" | "interrupted";
  /** The final answer, or the last words of a task that did not finish. */
  readonly answer: string;
  /** Why it did not finish. */
  readonly message?: string;
  /** The files that its edits and `workspace-write` commands changed, as paths from the workspace. */
  readonly changed: readonly string[];
}

/** What the model asks of one task. */
export type TaskRequest = Pick<TaskInfo, "title" | "prompt" | "access">;

/** What the parent is told about a task. */
export interface TaskReport extends TaskEnding {
  readonly title: string;
  /** The files that it was about to change when the agent stopped. */
  readonly possiblyChanged: readonly string[];
  /** The commands and other actions that it began, whose effects `changed` does not list. */
  readonly actions: readonly string[];
  /** The calls that were denied, whatever its answer says. */
  readonly denied: readonly string[];
}
