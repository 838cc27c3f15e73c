/**
 * Calls `act` after `ms`, and returns a function that cancels it. After Ctrl-Z or a laptop's sleep, timers fire before
 * Node sees that the work ended in time. So a timer that fires late waits a little longer, by the same amount.
 */
export function deadline(ms: number, act: () => void): () => void {
  const due = performance.now() + ms;
  let timer = setTimeout(() => {
    timer = setTimeout(act, Math.min(ms, Math.max(0, performance.now() - due)));
  }, ms);
  return () => clearTimeout(timer);
}

/** The promise's value, or nothing if the time passes or the signal aborts first. */
export function within<T>(ms: number, promise: Promise<T>, signal?: AbortSignal): Promise<T | undefined> {
  return new Promise((resolve, reject) => {
    const settle = (value?: T): void => {
      cancel();
      signal?.removeEventListener("abort", giveUp);
      resolve(value);
    };
    const giveUp = (): void => settle();
    const cancel = deadline(signal?.aborted ? 0 : ms, giveUp);
    signal?.addEventListener("abort", giveUp);
    promise.then(settle, (error) => {
      reject(error);
      settle();
    });
  });
}
