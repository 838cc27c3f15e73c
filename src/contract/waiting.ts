import { setMaxListeners } from "node:events";
import type { TurnScope } from "./tool.ts";

export interface Deferred<T = void> {
  readonly promise: Promise<T>;
  resolve(value: T): void;
}

/** A promise that other code resolves. Node 20 lacks `Promise.withResolvers`. */
export function deferred<T = void>(): Deferred<T> {
  let resolve: (value: T) => void = () => {};
  const promise = new Promise<T>((settle) => {
    resolve = settle;
  });
  return { promise, resolve };
}

/** Calls `act` when the signal aborts, or at once if it has. Returns a function that stops listening. */
export function onAbort(signal: AbortSignal | undefined, act: () => void): () => void {
  signal?.addEventListener("abort", act);
  if (signal?.aborted) act();
  return () => signal?.removeEventListener("abort", act);
}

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
