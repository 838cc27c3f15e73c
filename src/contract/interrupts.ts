import { setMaxListeners } from "node:events";
import type { TurnScope } from "./tool.ts";

export type Interrupts = Pick<TurnScope, "interrupted" | "interruptedTwice">;

/** The first call of `interrupt` aborts `interrupted`, and the second aborts `interruptedTwice`. */
export function createInterrupts(first = new AbortController()): {
  signals: Interrupts;
  interrupt(reason?: string): void;
} {
  const second = new AbortController();
  setMaxListeners(0, first.signal);
  return {
    signals: { interrupted: first.signal, interruptedTwice: second.signal },
    interrupt: (reason) => (first.signal.aborted ? second : first).abort(reason),
  };
}
