import { deadline, within } from "../../common/deadline.ts";

/** Limits one call in the browser. The call ends early on an interrupt, a denial or a page that does not answer. */
export class CallTimer {
  readonly #stopped = new AbortController();
  readonly #limitS: number;
  readonly #interrupt: AbortSignal;
  #cancelTimeout: (() => void) | undefined;

  constructor(interrupt: AbortSignal, limitS: number) {
    this.#limitS = limitS;
    this.#interrupt = interrupt;
  }

  get signal(): AbortSignal {
    return this.#stopped.signal;
  }

  /** Rejects as soon as the call is stopped, whether or not the browser ever finishes the work. */
  async over<T>(work: () => Promise<T>): Promise<T> {
    this.#interrupt.throwIfAborted();
    const stopped = new Promise<never>((_, reject) => {
      this.signal.addEventListener("abort", () => reject(this.signal.reason));
    });
    const onInterrupt = (): void => this.stop(this.#interrupt.reason);
    this.#interrupt.addEventListener("abort", onInterrupt);
    this.#restart();
    try {
      return await Promise.race([work(), stopped]);
    } finally {
      this.#interrupt.removeEventListener("abort", onInterrupt);
      this.stop(new Error("The call has ended."));
    }
  }

  /** Pauses the time limit while a person answers a question. A denial stops the call. */
  async ask<T>(question: () => Promise<T>): Promise<T> {
    this.signal.throwIfAborted();
    this.#cancelTimeout?.();
    try {
      const answer = await question();
      this.#restart();
      return answer;
    } catch (error) {
      this.stop(error);
      throw error;
    }
  }

  stop(reason: unknown): void {
    this.#cancelTimeout?.();
    this.#stopped.abort(reason);
  }

  #restart(): void {
    const late = `The page did not answer within ${this.#limitS} s. Try again, or close the tab.`;
    this.#cancelTimeout?.();
    if (!this.signal.aborted) this.#cancelTimeout = deadline(this.#limitS * 1000, () => this.stop(new Error(late)));
  }
}

/**
 * Returns undefined if the work fails or takes too long. Use it for optional facts from a page that may be busy or
 * gone.
 */
export function tryWithin<T>(ms: number, work: Promise<T>): Promise<T | undefined> {
  const optional = work.catch(() => undefined);
  return within(ms, optional);
}
