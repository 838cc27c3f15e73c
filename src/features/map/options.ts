import type { Shard } from "./rows.ts";

/** The options of a job, apart from its template and the options of its agent. */
export interface MapOptions {
  readonly input: string;
  readonly out: string;
  readonly encoding?: string;
  /** How many rows run at once. */
  readonly jobs?: number;
  readonly limit?: number;
  readonly shard?: Shard;
  readonly batchApi?: boolean;
  readonly quiet?: boolean;
  readonly restart?: boolean;
  readonly keepFinished?: boolean;
  readonly retryUncertain?: boolean;
  readonly dropMissingBatches?: boolean;
}
