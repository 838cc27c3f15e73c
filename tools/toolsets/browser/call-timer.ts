import { once } from "node:events";
import { deadline, within } from "../../common/deadline.ts";

/** Limits one call in the browser. The call ends early on an interrupt, a denial or a page that does not answer. */
export class CallTimer extends AbortController {
  readonly #limitS: number;
  #cancelTimeout = (): void => {};

  constructor(limitS: number) {
    super();
    this.#limitS = limitS;
    this.signal.addEventListener("abort", () => this.#cancelTimeout());
  }

  /** Rejects as soon as the call is stopped, whether or not the browser ever finishes the work. */
  async over<T>(interrupt: AbortSignal, work: () => Promise<T>): Promise<T> {
    const { signal } = this;
    interrupt.throwIfAborted();
    interrupt.addEventListener("abort", () => this.abort(interrupt.reason), { signal });
    const stopped = once(signal, "abort").then(() => Promise.reject(signal.reason));
    this.#restart();
    return Promise.race([work(), stopped]).finally(() => this.abort(new Error("The call has ended.")));
  }

  /** Pauses the time limit while a person answers a question. */
  async pauseFor(question: () => Promise<void>): Promise<void> {
    this.signal.throwIfAborted();
    this.#cancelTimeout();
    await question().finally(() => this.#restart());
  }

  #restart(): void {
    const late = `The page did not answer within ${this.#limitS} s. Try again, or close the tab.`;
    this.#cancelTimeout();
    if (!this.signal.aborted) this.#cancelTimeout = deadline(this.#limitS * 1000, () => this.abort(new Error(late)));
  }
}

/** Gives undefined if the work fails or takes too long. Use it for optional facts from a page that may be busy or gone. */
export function tryWithin<T>(ms: number, work: Promise<T>): Promise<T | undefined> {
  return within(ms, work).catch(() => undefined);
}
