import type { Shard } from "./rows.ts";

/** What a job is told, besides its template and the options of its agent. */
export interface MapOptions {
  readonly input: string;
  readonly out: string;
  readonly encoding?: string;
  /** How many rows are at work at once. */
  readonly jobs?: number;
  readonly limit?: number;
  readonly shard?: Shard;
  readonly batchApi?: boolean;
  readonly restart?: boolean;
  readonly keepFinished?: boolean;
  readonly retryUncertain?: boolean;
  readonly dropMissingBatches?: boolean;
}
