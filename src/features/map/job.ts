import { NO_USAGE } from "../../contract/usage.ts";
import type { Budget } from "./budget.ts";
import type { End, Ledger } from "./ledger.ts";
import type { OutputFile } from "./output.ts";
import type { Rounds } from "./rounds.ts";
import type { Row } from "./rows.ts";
import type { RowResult } from "./state-records.ts";

export interface Job {
  readonly ledger: Ledger;
  readonly output: OutputFile;
  readonly rounds: Rounds;
  readonly budget?: Budget;
  readonly jobs: number;
  /** Advances a row. It returns undefined if the row waits for a batch or for money, or was interrupted. */
  readonly advance: (row: Row) => Promise<RowResult | undefined>;
  readonly onEnd: (row: Row, verdict: RowResult) => void;
  /** This is aborted by an interrupt, or with an error that would fail every row. */
  readonly stop: AbortController;
}

/** Lists the rows that are not done. Rows that failed before come last, so that they cannot hold up the rest. */
export function pendingOf(rows: readonly Row[], ledger: Ledger): Row[] {
  const having = (status?: string): Row[] => rows.filter(({ key }) => ledger.rows.get(key)?.status === status);
  return [...having(undefined), ...having("failed")];
}

/** Advances all rows, waits for the batches that they opened, and repeats with the rows that have not ended. */
export async function runJob(job: Job, rows: readonly Row[]): Promise<void> {
  const { ledger, rounds, budget, stop } = job;
  const { signal } = stop;
  await rounds.reattach(signal);
  for (let todo = rows; todo.length > 0 && !signal.aborted; ) {
    if (budget) budget.isShort = false;
    todo = await pass(job, todo);
    await rounds.flush(signal);
    // A request that was too large for any batch has its result already.
    const hasResults = !budget?.isShort && todo.some(({ key }) => ledger.rows.get(key)?.result);
    if (signal.aborted || (ledger.batches.size === 0 && !hasResults)) return;
    await rounds.collect(signal);
  }
}

/** Advances each row once, `jobs` at a time, and returns the rows that have not ended. */
async function pass(job: Job, rows: readonly Row[]): Promise<Row[]> {
  const { ledger, budget, jobs, stop } = job;
  const ended = new Set<Row>();
  const queue = rows.values();
  const work = async (): Promise<void> => {
    for (const row of queue) {
      if (stop.signal.aborted) return;
      const state = ledger.rows.get(row.key);
      if (state?.waiting || (budget?.isShort && !state?.result)) continue;
      const verdict = await job.advance(row);
      if (!verdict) continue;
      ended.add(row);
      await finish(job, row, verdict);
    }
  };
  const workers = Array.from({ length: Math.min(jobs, rows.length) }, work);
  await Promise.all(workers.map((worker) => worker.catch((error) => stop.abort(error))));
  return rows.filter((row) => !ended.has(row));
}

async function finish({ ledger, output, onEnd }: Job, row: Row, verdict: RowResult): Promise<void> {
  const { key, number } = row;
  const end: End = { type: "end", key, row: number, verdict, usage: ledger.rows.get(key)?.usage ?? NO_USAGE };
  ledger.record(end);
  await output.add(row, end);
  onEnd(row, verdict);
}
