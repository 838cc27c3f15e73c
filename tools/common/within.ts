import { deadline } from "./deadline.ts";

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
