import { setFlagsFromString } from "node:v8";

/** Left alone, V8 lets the garbage of thousands of requests grow to four times what is alive. */
export function keepHeapSmall(): void {
  setFlagsFromString("--heap-growing-percent=30");
  // The code cache is saved at exit, and is of use only to a process with the same flags.
  process.prependListener("exit", () => setFlagsFromString("--heap-growing-percent=0"));
}
