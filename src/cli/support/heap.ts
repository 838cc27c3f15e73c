import { setFlagsFromString } from "node:v8";
import type { Worker } from "node:worker_threads";

const shrink = (): void => setFlagsFromString("--heap-growing-percent=30 --semi-space-growth-factor=1");
const restore = (): void => setFlagsFromString("--heap-growing-percent=0 --semi-space-growth-factor=2");
const onWorker = (worker: Worker): void => void worker.once("online", shrink);

/**
 * Left alone, V8 lets the garbage of thousands of requests or calls grow to four times what is alive, and also enlarges
 * its space for new objects. Call this early, because neither shrinks again soon.
 */
export function keepHeapSmall(): void {
  shrink();
  // V8 resets the growth factor as each worker starts, and every program has one.
  process.off("worker", onWorker).on("worker", onWorker);
  // The code cache is saved at exit, and is of use only to a process with the same flags.
  process.off("exit", restore).prependListener("exit", restore);
}
