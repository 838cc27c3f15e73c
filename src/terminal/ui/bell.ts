import { now } from "../../contract/event.ts";

/** A user who has pressed no key for this long may have turned to something else. */
const AWAY_MS = 10_000;

/** Calls the user back with the terminal's bell. It stays silent for a user who is at the keys. */
export class Bell {
  readonly #output: NodeJS.WriteStream;
  #keyAt = now();
  #timer: NodeJS.Timeout | undefined;

  constructor(output: NodeJS.WriteStream) {
    this.#output = output;
  }

  keyPressed(): void {
    this.#keyAt = now();
    this.cancel();
  }

  ringIfAway(): void {
    if (now() - this.#keyAt >= AWAY_MS) this.#output.write("\x07");
  }

  /** For a question, which may open just after the user has left: rings as soon as they count as away. */
  ringOnceAway(): void {
    this.cancel();
    this.#timer = setTimeout(() => this.#output.write("\x07"), Math.max(0, this.#keyAt + AWAY_MS - now()));
  }

  cancel(): void {
    clearTimeout(this.#timer);
  }
}
