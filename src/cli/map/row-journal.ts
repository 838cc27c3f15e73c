import type { CallId, CallInfo } from "../../contract/call.ts";
import { kindOf } from "../../contract/footprint.ts";
import type { Journal, JournalRecord } from "../../contract/journal.ts";
import type { Ledger } from "../../map/ledger.ts";
import type { Progress } from "../../map/state-records.ts";

export const isAction = ({ footprint }: CallInfo): boolean =>
  footprint !== undefined && kindOf(footprint) !== "observation";

/** A row's journal. Most rows end without ever needing one, so it reaches the ledger only once there is a reason. */
export class RowJournal implements Journal {
  readonly past: readonly JournalRecord[];
  /** Saved together with the records, so that the two always agree. */
  readonly progress: Progress;
  /** A reply has come since the row was taken up. */
  hasNews = false;
  readonly #ledger: Ledger;
  readonly #key: string;
  readonly #interrupted: AbortSignal;
  readonly #actions = new Map<CallId, CallInfo>();
  #held: JournalRecord[] = [];

  constructor(ledger: Ledger, key: string, interrupted: AbortSignal) {
    ({ records: this.past, progress: this.progress } = ledger.savedOf(key));
    this.#ledger = ledger;
    this.#key = key;
    this.#interrupted = interrupted;
  }

  append(record: JournalRecord): void {
    if (record.type === "change") return;
    this.#held.push(record);
    if (record.type === "reply" && record.stopReason !== "abandoned") this.hasNews = true;
    if (record.type === "call" && isAction(record.call)) this.#actions.set(record.call.id, record.call);
    if (record.type !== "result") return;
    const action = this.#actions.get(record.id);
    if (action && record.status === "failed" && this.#interrupted.aborted) this.doubt([action]);
    if (this.progress.acted) this.save();
  }

  /** Only an action asks for this, just before it starts. */
  commit(): Promise<void> {
    this.progress.acted = true;
    this.save();
    return this.#ledger.log.commit();
  }

  /** `undo` does not reach into a map. */
  async keep(): Promise<void> {}

  /** These actions began, and what they did is not known. */
  doubt(actions: readonly CallInfo[]): void {
    const named = actions.map(({ name, summary }) => `${name} ${summary}`.trim());
    this.progress.uncertain = [this.progress.uncertain, ...named].filter(Boolean).join("; ") || undefined;
  }

  save(): void {
    this.#ledger.saveSteps(this.#key, this.#held.splice(0), this.progress);
  }
}
