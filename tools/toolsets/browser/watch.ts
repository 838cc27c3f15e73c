import { deadline } from "../../common/deadline.ts";
import { within } from "../../common/within.ts";

/** The life of one call in the browser. It ends early on an interrupt, a denial or a page that does not answer. */
export class Watch {
  readonly #stopped = new AbortController();
  readonly #limitS: number;
  readonly #interrupt: AbortSignal;
  #unwind: (() => void) | undefined;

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
    this.#wind();
    try {
      return await Promise.race([work(), stopped]);
    } finally {
      this.#interrupt.removeEventListener("abort", onInterrupt);
      this.stop(new Error("The call has ended."));
    }
  }

  /** The time that a person takes to answer does not count, and a denial stops the call. */
  async ask<T>(question: () => Promise<T>): Promise<T> {
    this.signal.throwIfAborted();
    this.#unwind?.();
    try {
      const answer = await question();
      this.#wind();
      return answer;
    } catch (error) {
      this.stop(error);
      throw error;
    }
  }

  stop(reason: unknown): void {
    this.#unwind?.();
    this.#stopped.abort(reason);
  }

  #wind(): void {
    const late = `The page did not answer within ${this.#limitS} s. Try again, or close the tab.`;
    this.#unwind?.();
    if (!this.signal.aborted) this.#unwind = deadline(this.#limitS * 1000, () => this.stop(new Error(late)));
  }
}

/** What is only nice to have from a page that may be busy, loading or gone. */
export function ifSoon<T>(ms: number, work: Promise<T>): Promise<T | undefined> {
  return within(
    ms,
    work.catch(() => undefined),
  );
}
