/**
 * Decides when the requests of many conversations may go. The first goes alone, since a cache entry can be read only
 * once the reply that writes it has begun. A 429 pauses all of them and halves the number of concurrent requests,
 * and successes raise it again.
 */
export class RequestThrottle {
  /** Whole replies so far. */
  replies = 0;
  readonly #waiting = new Set<() => void>();
  #isWarm = false;
  #window = Infinity;
  #inFlight = 0;
  #pausedUntil = 0;
  #pause: NodeJS.Timeout | undefined;

  /** Resolves when a request may be sent. `leave` must follow. */
  enter(signal: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const go = (): void => {
        signal.removeEventListener("abort", giveUp);
        resolve();
      };
      const giveUp = (): void => {
        this.#waiting.delete(go);
        this.#admit();
        reject(signal.reason);
      };
      signal.addEventListener("abort", giveUp, { once: true });
      this.#waiting.add(go);
      this.#admit();
    });
  }

  warm(): void {
    if (this.#isWarm) return;
    this.#isWarm = true;
    this.#admit();
  }

  /** Call this before `leave()` after a 429. */
  slow(waitMs: number): void {
    // The requests that were in flight together are one warning, not many.
    if (!this.#pause && this.#isWarm) this.#window = Math.max(1, Math.min(this.#window, this.#inFlight) / 2);
    this.#pausedUntil = Math.max(this.#pausedUntil, performance.now() + waitMs);
    clearTimeout(this.#pause);
    this.#pause = setTimeout(() => {
      this.#pause = undefined;
      this.#admit();
    }, this.#pausedUntil - performance.now());
    this.#admit();
  }

  leave(succeeded: boolean): void {
    this.#inFlight--;
    if (succeeded) {
      this.replies++;
      this.#window += 1 / this.#window;
    }
    this.#admit();
  }

  #admit(): void {
    // A pause keeps the process alive only while a request is waiting for its end.
    if (this.#waiting.size > 0) this.#pause?.ref();
    else this.#pause?.unref();
    for (const go of this.#waiting) {
      if (this.#pause || this.#inFlight + 1 > (this.#isWarm ? this.#window : 1)) return;
      this.#waiting.delete(go);
      this.#inFlight++;
      go();
    }
  }
}
