import { setFlagsFromString } from "node:v8";
import type { Worker } from "node:worker_threads";

// The code cache is saved at exit, and is of use only to a process with the same flags.
const restore = (): void => setFlagsFromString("--heap-growing-percent=0 --semi-space-growth-factor=2");

/**
 * Left alone, V8 lets the garbage of thousands of requests or calls grow to four times what is alive, and also enlarges
 * its space for new objects.
 */
export function keepHeapSmall(): void {
  setFlagsFromString("--heap-growing-percent=30 --semi-space-growth-factor=1");
  process.off("exit", restore).prependListener("exit", restore);
}

const onWorker = (worker: Worker): void => void worker.once("online", keepHeapSmall);

/** V8 resets the growth factor as each worker starts, and every program has one. */
export function keepHeapSmallBesideWorkers(): void {
  keepHeapSmall();
  process.off("worker", onWorker).on("worker", onWorker);
}
