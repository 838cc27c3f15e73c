import { setFlagsFromString } from "node:v8";

/**
 * Left alone, V8 lets the garbage of thousands of requests grow to four times what is alive, and also enlarges its
 * space for new objects.
 */
export function keepHeapSmall(): void {
  setFlagsFromString("--heap-growing-percent=30 --semi-space-growth-factor=1");
  // The code cache is saved at exit, and is of use only to a process with the same flags.
  process.prependListener("exit", () => setFlagsFromString("--heap-growing-percent=0 --semi-space-growth-factor=2"));
}
