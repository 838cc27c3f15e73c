import type { CallInfo } from "../contract/call.ts";
import { type Emit, warnVia } from "../contract/event.ts";
import type { JournalRecord, UndoCopies } from "../contract/journal.ts";
import { FileJournal } from "./journal.ts";
import { newId, storedAs } from "./store.ts";

/**
 * Saves the actions of all the rows of one `map` run as a single turn, so that `undo` reverts the run as a whole.
 * A run that changes no file saves nothing.
 */
export class MapJournal {
  readonly #journal: FileJournal;
  /** The records that wait for the first change to a file. Undefined once that has come. */
  #held: JournalRecord[] | undefined = [{ type: "turn" }];

  constructor(root: string, out: string, emit: Emit) {
    this.#journal = new FileJournal(storedAs(newId()), { root, map: out }, warnVia(emit));
  }

  /**
   * Takes any record of a row, and keeps what undo needs. `action` is the action that the record is about, if any. The
   * job's own state has each call's input and result, so they are left out here.
   */
  take(row: string, record: JournalRecord, action: CallInfo | undefined): void {
    // A record gets its time when it is saved, so one that was held would say nothing about when the hook ran.
    if (record.type === "hook" && !this.#held) this.#journal.append(record);
    if (!("id" in record)) return;
    // Rows may use the same call ids.
    const id = `${row}/${record.id}`;
    if (record.type === "changes" || record.type === "changes_end") {
      this.#startSaving();
      this.#append({ ...record, id });
    } else if (action && record.type === "intent") {
      const { name, summary, footprint, undoable } = action;
      this.#append({ type: "call", call: { id, name, summary, footprint, undoable, input: null } });
      this.#append({ type: "intent", id });
    } else if (action && record.type === "result")
      this.#append({
        type: "result",
        id,
        status: record.status,
        result: { content: [], isError: record.result.isError },
      });
  }

  /** Only a row that is about to change a file asks for this. */
  get undo(): UndoCopies {
    this.#startSaving();
    return this.#journal.undo;
  }

  async commit(): Promise<void> {
    if (!this.#held) await this.#journal.commit();
  }

  close(): void {
    this.#journal.close();
  }

  #append(record: JournalRecord): void {
    if (this.#held) this.#held.push(record);
    else this.#journal.append(record);
  }

  #startSaving(): void {
    for (const record of this.#held ?? []) this.#journal.append(record);
    this.#held = undefined;
  }
}
