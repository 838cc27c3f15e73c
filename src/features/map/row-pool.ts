import { NO_USAGE } from "../../contract/usage.ts";
import type { BatchQueue } from "./batch-queue.ts";
import type { Budget } from "./budget.ts";
import type { EndRecord, MapState } from "./map-state.ts";
import type { OutputFile } from "./output.ts";
import type { Row } from "./rows.ts";
import type { RowResult } from "./state-log.ts";

export interface RowPool {
  readonly state: MapState;
  readonly output: OutputFile;
  readonly batchQueue: BatchQueue;
  readonly budget?: Budget;
  readonly jobs: number;
  /** Advances a row. It returns undefined if the row waits for a batch or for money, or was interrupted. */
  readonly advance: (row: Row) => Promise<RowResult | undefined>;
  readonly onEnd: (row: Row, result: RowResult) => void;
  /** This is aborted by an interrupt, or with an error that would fail every row. */
  readonly stop: AbortController;
}

/** Lists the rows that are not done. Rows that failed before come last, so that they cannot hold up the rest. */
export function pendingOf(rows: readonly Row[], state: MapState): Row[] {
  const having = (status?: string): Row[] => rows.filter(({ key }) => state.rows.get(key)?.status === status);
  return [...having(undefined), ...having("failed")];
}

/** Advances all rows, waits for the batches that they opened, and repeats with the rows that have not ended. */
export async function runPool(pool: RowPool, rows: readonly Row[]): Promise<void> {
  const { state, batchQueue, budget, stop } = pool;
  const { signal } = stop;
  await batchQueue.reattach(signal);
  for (let todo = rows; todo.length > 0 && !signal.aborted; ) {
    if (budget) budget.isExhausted = false;
    todo = await advanceAll(pool, todo);
    await batchQueue.flush(signal);
    // A request that was too large for any batch has its result already.
    const hasResults = !budget?.isExhausted && todo.some(({ key }) => state.rows.get(key)?.result);
    if (signal.aborted || (state.batches.size === 0 && !hasResults)) return;
    await batchQueue.collect(signal);
  }
}

/** Advances each row once, `jobs` at a time, and returns the rows that have not ended. */
async function advanceAll(pool: RowPool, rows: readonly Row[]): Promise<Row[]> {
  const { state, budget, jobs, stop } = pool;
  const ended = new Set<Row>();
  const queue = rows.values();
  const worker = async (): Promise<void> => {
    for (const row of queue) {
      if (stop.signal.aborted) return;
      const rowState = state.rows.get(row.key);
      if (rowState?.waiting || (budget?.isExhausted && !rowState?.result)) continue;
      const result = await pool.advance(row);
      if (!result) continue;
      ended.add(row);
      await finish(pool, row, result);
    }
  };
  const workers = Array.from({ length: Math.min(jobs, rows.length) }, worker);
  await Promise.all(workers.map((running) => running.catch((error) => stop.abort(error))));
  return rows.filter((row) => !ended.has(row));
}

async function finish({ state, output, onEnd }: RowPool, row: Row, result: RowResult): Promise<void> {
  const { key, number } = row;
  const usage = state.rows.get(key)?.usage ?? NO_USAGE;
  const end: EndRecord = { type: "end", key, row: number, verdict: result, usage };
  state.record(end);
  await output.add(row, end);
  onEnd(row, result);
}
