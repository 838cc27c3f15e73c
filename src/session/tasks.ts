import { type CallId, type CallInfo, toolLabel } from "../contract/call.ts";
import { ChangeLog, worthNaming } from "../contract/changes.ts";
import { kindOf } from "../contract/footprint.ts";
import type { JournalRecord } from "../contract/journal.ts";
import type { TaskEnding, TaskInfo, TaskReport } from "../contract/task.ts";
import { keepStart } from "../contract/text.ts";
import { displayPath } from "../workspace/identity.ts";
import type { JournalEntry } from "./format.ts";

/** All that a journal says of one task. */
export interface RecordedTask {
  readonly task: TaskInfo;
  /** The number of the parent's request whose reply started it, counted from 1. */
  readonly request: number;
  /** Its records, numbered as if they were a journal of their own. */
  readonly entries: JournalEntry[];
  /** Absent if the agent stopped before the task ended. */
  ending?: TaskEnding;
}

export function recordedTasks(entries: readonly JournalEntry[]): RecordedTask[] {
  const tasks = new Map<string, RecordedTask>();
  let request = 0;
  for (const entry of entries) {
    if (entry.type === "request" || entry.type === "side_request") request++;
    else if (entry.type === "task") tasks.set(entry.task.id, { task: entry.task, request, entries: [] });
    else if (entry.type === "task_record" || entry.type === "task_end") {
      const recorded = tasks.get(entry.task);
      if (recorded && entry.type === "task_end") recorded.ending = entry.ending;
      else if (recorded && entry.type === "task_record")
        recorded.entries.push({ ...entry.record, n: recorded.entries.length + 1, at: entry.at });
    }
  }
  return [...tasks.values()];
}

/** Yields the records of one task as they are read. */
export function* recordsOfTask(entries: Iterable<JournalEntry>, task: string): Generator<JournalRecord> {
  for (const entry of entries) if (entry.type === "task_record" && entry.task === task) yield entry.record;
}

export function reportOn({ task, entries, ending }: RecordedTask, root: string): TaskReport {
  const effects = new TaskEffects();
  for (const entry of entries) effects.take(entry);
  const message = `The agent stopped before this task ${entries.length > 0 ? "had ended" : "began"}. It is not run again.`;
  return { title: task.title, status: "interrupted", answer: "", ...(ending ?? { message }), ...effects.report(root) };
}

/**
 * Lifts the tasks' calls and changes to the level of the parent's, because undo treats a turn as a whole. A lifted id
 * begins with its task's, since tasks may use the same call ids.
 */
export function withTaskCalls(entries: readonly JournalEntry[]): JournalEntry[] {
  return entries.map((entry) => {
    if (entry.type !== "task_record") return entry;
    const { n, at, task, record } = entry;
    if (record.type === "call") return { n, at, ...record, call: { ...record.call, id: `${task}/${record.call.id}` } };
    return "id" in record ? { n, at, ...record, id: `${task}/${record.id}` } : entry;
  });
}

const MAX_SUMMARY_LENGTH = 200;

/** Works out what a task has done from its records, as they are made or as a journal holds them after a crash. */
export class TaskEffects {
  readonly #calls = new Map<CallId, Pick<CallInfo, "footprint" | "undoable"> & { label: string }>();
  readonly #actions: { readonly id: CallId; readonly label: string; status: string }[] = [];
  readonly #denied: string[] = [];
  // A task has no `undo` records of its own, and only those need the log to know the workspace.
  readonly #changes = new ChangeLog("/");

  take(record: JournalRecord): void {
    this.#changes.take(record);
    if (record.type === "call") {
      const { id, summary, footprint, undoable } = record.call;
      const label = `${toolLabel(record.call)} ${keepStart(summary, MAX_SUMMARY_LENGTH)}`.trim();
      this.#calls.set(id, { label, footprint, undoable });
    } else if (record.type === "intent") {
      const call = this.#calls.get(record.id);
      const isOtherAction = call?.footprint && kindOf(call.footprint) !== "observation" && !call.undoable;
      if (isOtherAction) this.#actions.push({ id: record.id, label: call.label, status: "possibly run" });
    } else if (record.type === "result") this.#end(record);
  }

  report(root: string): Pick<TaskReport, "changed" | "possiblyChanged" | "actions" | "denied"> {
    const changes = worthNaming(this.#changes.changes);
    const pathsWhere = (isCertain: boolean): Set<string> =>
      new Set(changes.flatMap((change) => (change.isCertain === isCertain ? displayPath(root, change.path) : [])));
    const changed = pathsWhere(true);
    return {
      changed: [...changed],
      possiblyChanged: [...pathsWhere(false)].filter((path) => !changed.has(path)),
      actions: this.#actions.map(({ label, status }) => `${label} (${status})`),
      denied: this.#denied,
    };
  }

  #end({ id, status }: Extract<JournalRecord, { type: "result" }>): void {
    const call = this.#calls.get(id);
    this.#calls.delete(id);
    const action = this.#actions.findLast((it) => it.id === id);
    if (action) action.status = status;
    if (call && status === "denied") this.#denied.push(call.label);
  }
}
