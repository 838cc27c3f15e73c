import type { AgentCore } from "../../agent/agent.ts";
import type { Emit } from "../../contract/event.ts";
import type { Interrupts } from "../../contract/interrupts.ts";
import type { Model } from "../../contract/model.ts";
import type { ConversationSetup } from "../../loop/turn.ts";
import type { MapJournal } from "../../session/map-journal.ts";
import type { RowPool } from "./row-pool.ts";
import type { Row } from "./rows.ts";

/** What all the rows of a run share. */
export interface RowContext extends Pick<RowPool, "state" | "batchQueue" | "budget"> {
  /** The rows share this agent's tools and policy, so that "always allow" covers every row. */
  readonly agent: AgentCore;
  readonly prefix: Awaited<ReturnType<ConversationSetup["prefix"]>>;
  readonly model: Model;
  /** Keeps what the rows change in files, for `undo`. */
  readonly mapJournal: MapJournal;
  readonly interrupts: Interrupts;
  readonly viaBatches: boolean;
  readonly hasTools: boolean;
  readonly retryUncertain: boolean;
  /** The start of every prompt, if it is long enough to be cached. */
  readonly opening?: string;
  promptOf(row: Row): string;
  listenerFor(row: Row): Emit;
  /** Reports a request that the API failed. It stops the job if the other rows would fail too. */
  noteFailure(error: unknown, row: Row): void;
}
