import type { BatchIdentity, BatchResult } from "../../contract/batches.ts";
import type { Citation } from "../../contract/event.ts";
import type { KnownFile } from "../../contract/file-access.ts";
import type { JournalRecord } from "../../contract/journal.ts";
import type { Usage } from "../../contract/usage.ts";
import type { TurnProgress } from "../../loop/turn.ts";

export const FORMAT = "parallel-agent-map";
export const VERSION = 1;

/** The lines of a state file after the header. docs/map.md describes them. Their field names are stored, and cannot change. */
export type StateRecord =
  /** Opens each run. The rows in `gone` are not in its input. */
  | { readonly type: "run"; readonly recipe: Fingerprint; readonly gone: readonly string[] }
  | { readonly type: "sent"; readonly key: string }
  | { readonly type: "spent"; readonly key: string; readonly usage: Usage; readonly abandoned?: true }
  | { readonly type: "prefix"; readonly id: string; readonly record: PrefixRecord }
  /** The next part of a conversation that may have to be resumed. It is one line, so a crash cannot save half of it. */
  | {
      readonly type: "steps";
      readonly key: string;
      readonly steps: readonly SavedStep[];
      readonly progress: RowProgress;
    }
  | {
      readonly type: "end";
      readonly key: string;
      readonly row: number;
      readonly verdict: RowResult;
      readonly usage: Usage;
    }
  /** This is synced before the batch is submitted. `usd` is the batch's expected cost. */
  | { readonly type: "ticket"; readonly ticket: BatchIdentity; readonly keys: readonly string[]; readonly usd: number }
  | { readonly type: "submitted"; readonly token: string; readonly id: string }
  | { readonly type: "batch_result"; readonly key: string; readonly result: BatchResult }
  | { readonly type: "closed"; readonly token: string }
  /** This is synced before the output changes. The digests are of JSON lines, or of a CSV's bytes and of its cells. */
  | { readonly type: "wrote"; readonly digests: readonly string[] };

/** The settings and input that the results depend on. The longer ones are stored as digests. */
export interface Fingerprint {
  readonly template: string;
  readonly schema: string;
  readonly shard: string;
  readonly model: string;
  readonly system: string;
  readonly tools: string;
  readonly input: string;
}

export type PrefixRecord = Extract<JournalRecord, { type: "prefix" }>;

/** Every row has the same system prompt and tools, so a step names them instead of holding them. */
export type SavedStep = JournalRecord | { readonly type: "same_prefix"; readonly id: string };

/** The state of a row that is not part of its history. */
export interface RowProgress {
  /** An action has started, so the row must never begin again from its prompt. */
  acted?: boolean;
  /** The actions that were cut off with their effect unknown. */
  uncertain?: string;
  /** Why the row fails whatever the model answers: one of its calls was denied. */
  denied?: string;
  /** The row was suspended just before a request, so it can continue without any recovery. */
  parked?: boolean;
  /** How the row last saw each file, by its real path. */
  known?: Record<string, KnownFile>;
  repairs?: number;
  /** How many consecutive batches gave no reply to the row's request. */
  misses?: number;
  /** The loop's counts, so that its bounds hold across rounds. */
  tally?: Omit<TurnProgress, "repairs">;
}

/** `json` is the result as JSON text: a string, or with a schema the answer itself. */
export type RowResult =
  | { readonly json: string; readonly sources?: readonly Citation[] }
  | { readonly error: string; readonly uncertain?: true };
