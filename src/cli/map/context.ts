import type { Emit } from "../../contract/event.ts";
import type { Model } from "../../contract/model.ts";
import type { Dispatcher, TurnScope } from "../../dispatch/dispatcher.ts";
import type { Setup } from "../../loop/turn.ts";
import type { Budget } from "../../map/budget.ts";
import type { Ledger } from "../../map/ledger.ts";
import type { Rounds } from "../../map/rounds.ts";
import type { Row } from "../../map/rows.ts";
import type { MapJournal } from "../../session/map-journal.ts";
import type { Runtime } from "../runtime.ts";
import type { Shape } from "../shape.ts";

/** What all the rows of a run share. */
export interface RowContext {
  readonly runtime: Runtime;
  /** One for the run, so that "always allow" covers every row. */
  readonly dispatcher: Dispatcher;
  readonly prefix: Awaited<ReturnType<Setup["prefix"]>>;
  readonly model: Model;
  readonly ledger: Ledger;
  /** Keeps what the rows change in files, for `undo`. */
  readonly mapJournal: MapJournal;
  readonly rounds: Rounds;
  readonly budget?: Budget;
  readonly shape?: Shape;
  readonly signals: Pick<TurnScope, "interrupted" | "interruptedTwice">;
  readonly viaBatches: boolean;
  readonly hasTools: boolean;
  readonly retryUncertain: boolean;
  /** The start of every prompt, if it is long enough to be cached. */
  readonly opening?: string;
  promptOf(row: Row): string;
  listenerFor(row: Row): Emit;
  /** Is told of each row that the API failed. True if that stops the job, and is no fault of the row's. */
  stopsJob(error: unknown, row: Row): boolean;
}
