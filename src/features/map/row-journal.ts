import type { CallId, CallInfo } from "../../contract/call.ts";
import type { KnownFile } from "../../contract/file-access.ts";
import { kindOf } from "../../contract/footprint.ts";
import type { Journal, JournalRecord, UndoCopies } from "../../contract/journal.ts";
import type { MapJournal } from "../../session/map-journal.ts";
import type { MapState } from "./map-state.ts";
import type { RowProgress } from "./state-records.ts";

export const isAction = ({ footprint }: CallInfo): boolean =>
  footprint !== undefined && kindOf(footprint) !== "observation";

/** A row's journal. It holds records in memory until the row acts or is suspended, which most rows never do. */
export class RowJournal implements Journal {
  readonly past: readonly JournalRecord[];
  /** This is saved together with the records, so that the two always agree. */
  readonly progress: RowProgress;
  /** Whether a reply has arrived since this run started or resumed the row. */
  hasNewReply = false;
  readonly #state: MapState;
  readonly #mapJournal: MapJournal;
  readonly #key: string;
  readonly #interrupted: AbortSignal;
  readonly #actions = new Map<CallId, CallInfo>();
  #held: JournalRecord[] = [];

  constructor(state: MapState, mapJournal: MapJournal, key: string, interrupted: AbortSignal) {
    ({ records: this.past, progress: this.progress } = state.savedOf(key));
    this.#state = state;
    this.#mapJournal = mapJournal;
    this.#key = key;
    this.#interrupted = interrupted;
  }

  append(record: JournalRecord): void {
    // A row is a single turn, however often it is suspended and taken up again.
    if (record.type === "turn" || record.type === "turn_end") return;
    if (record.type === "changes" || record.type === "changes_end") {
      this.#mapJournal.noteChanges(this.#key, record);
      return;
    }
    if (record.type === "hook") {
      this.#mapJournal.noteHook(record);
      return;
    }
    const action = "id" in record ? this.#actions.get(record.id) : undefined;
    if (action && record.type === "intent") this.#mapJournal.noteStart(this.#key, action);
    this.#held.push(record);
    if (record.type === "reply" && record.stopReason !== "abandoned") this.hasNewReply = true;
    if (record.type === "call" && isAction(record.call)) this.#actions.set(record.call.id, record.call);
    if (record.type !== "result") return;
    if (action) this.#mapJournal.noteEnd(this.#key, record);
    if (action && record.status === "failed" && this.#interrupted.aborted) this.markUncertain([action]);
    if (this.progress.acted) this.save();
  }

  /** The dispatcher calls this only just before an action starts, so it also marks the row as having acted. */
  async commit(): Promise<void> {
    this.progress.acted = true;
    this.save();
    await Promise.all([this.#state.log.commit(), this.#mapJournal.commit()]);
  }

  get undo(): UndoCopies {
    return this.#mapJournal.undo;
  }

  noteFile(path: string, known: KnownFile): void {
    this.progress.known ??= {};
    this.progress.known[path] = known;
  }

  knownFiles(): Iterable<readonly [string, KnownFile]> {
    return Object.entries(this.progress.known ?? {});
  }

  /** Records that these actions started and that their effect is unknown. */
  markUncertain(actions: readonly CallInfo[]): void {
    const named = actions.map(({ name, summary }) => `${name} ${summary}`.trim());
    this.progress.uncertain = [this.progress.uncertain, ...named].filter(Boolean).join("; ") || undefined;
  }

  save(): void {
    this.#state.saveSteps(this.#key, this.#held.splice(0), this.progress);
  }
}
