import type { CallInfo } from "../contract/call.ts";
import { type Emit, warnVia } from "../contract/event.ts";
import type { JournalRecord, UndoCopies } from "../contract/journal.ts";
import { FileJournal } from "./journal.ts";
import { newId, storedAs } from "./store.ts";

/**
 * Saves the actions of all the rows of one `map` run as a single turn, so that `undo` reverts the run as a whole.
 * A run that changes no file saves nothing. Each method takes the row's key, since rows may use the same call ids.
 */
export class MapJournal {
  readonly #journal: FileJournal;
  /** The records that wait for the first change to a file. Undefined once that has come. */
  #held: JournalRecord[] | undefined = [{ type: "turn" }];

  constructor(root: string, out: string, emit: Emit) {
    this.#journal = new FileJournal(storedAs(newId()), { root, map: out }, warnVia(emit));
  }

  /** The job's own state has each call's input and result, so they are left out here. */
  noteStart(row: string, { id, name, summary, footprint, undoable }: CallInfo): void {
    this.#append({ type: "call", call: { id: `${row}/${id}`, name, summary, footprint, undoable, input: null } });
    this.#append({ type: "intent", id: `${row}/${id}` });
  }

  noteChanges(row: string, record: Extract<JournalRecord, { type: "changes" | "changes_end" }>): void {
    this.#startSaving();
    this.#append({ ...record, id: `${row}/${record.id}` });
  }

  noteEnd(row: string, { id, status, result }: Extract<JournalRecord, { type: "result" }>): void {
    this.#append({ type: "result", id: `${row}/${id}`, status, result: { content: [], isError: result.isError } });
  }

  noteHook(record: Extract<JournalRecord, { type: "hook" }>): void {
    // A record gets its time when it is saved, so one that was held would say nothing about when the hook ran.
    if (!this.#held) this.#journal.append(record);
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
