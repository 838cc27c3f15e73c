import { type CallId, type CallInfo, toolLabel } from "../contract/call.ts";
import { ChangeLog, worthNaming } from "../contract/changes.ts";
import { kindOf } from "../contract/footprint.ts";
import type { JournalRecord } from "../contract/journal.ts";
import { keepStart } from "../contract/shorten.ts";
import type { TaskReport } from "../contract/task.ts";
import { displayPath } from "../workspace/identity.ts";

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
