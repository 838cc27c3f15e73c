import type { CallId } from "./call.ts";
import { fairShare, keepEnds, keepFirst } from "./text.ts";
import type { ToolOutput } from "./tool.ts";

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

const MAX_LISTED = 50;
/** However many tasks there are, each answer keeps this many characters. */
const MIN_ANSWER_LENGTH = 300;

/**
 * The result of a `delegate` call, as a JSON list, so that no answer can pose as another task's. `save` stores the whole
 * text when answers have to be cut, and says where it is.
 */
export function delegationResult(reports: readonly TaskReport[], save: (text: string) => string): ToolOutput {
  const textWith = (cut: (answer: string) => string): string => {
    const rows = reports.map(({ title, status, message, changed, possiblyChanged, actions, denied, answer }) => ({
      ...{ title, status, error: message, changed_files: listed(changed) ?? [] },
      possibly_changed_files: listed(possiblyChanged),
      // A finished task has said what it did. For another, this is all that the parent can learn.
      other_actions: status === "finished" ? undefined : listed(actions),
      denied: listed(denied),
      answer: cut(answer),
    }));
    return `[${rows.map((row) => JSON.stringify(row)).join(",\n")}]`;
  };
  const text = textWith((answer) => answer);
  let rest: string | undefined;
  return {
    content: [{ type: "text", text }],
    isError: reports.some(({ status }) => status !== "finished"),
    holdsBack: reports.some(({ denied }) => denied.length > 0) ? "had calls that were denied" : undefined,
    shorten(limit) {
      rest ??= save(text);
      const whereabouts = rest;
      const lengths = reports.map(({ answer }) => JSON.stringify(answer).length);
      const share = Math.max(MIN_ANSWER_LENGTH, fairShare(lengths, Math.max(0, limit - textWith(() => "").length)));
      return textWith((answer) => (answer.length > share ? keepEnds(answer, share, whereabouts) : answer));
    },
  };
}

const listed = (items: readonly string[]) => (items.length > 0 ? keepFirst(items, MAX_LISTED) : undefined);
