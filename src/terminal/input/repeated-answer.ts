import { now } from "../../contract/event.ts";
import { NEW_QUESTION_MS } from "./answer-guard.ts";
import type { Key } from "./keys.ts";

/** Keeps an answer key that was pressed twice, or held down, out of the prompt's draft. */
export class RepeatedAnswer {
  #latest: { readonly letter: string; readonly at: number; readonly withheld: readonly Key[] } | undefined;

  /** Notes that the user pressed this letter to answer the gate. */
  answered(letter = ""): void {
    this.#latest = { letter, at: now(), withheld: [] };
  }

  /** Takes the keys that the gate did not want, and returns those that belong to the prompt. */
  filter(keys: readonly Key[]): readonly Key[] {
    const latest = this.#latest;
    if (!latest || keys.length === 0) return keys;
    this.#latest = undefined;
    if (now() - latest.at >= NEW_QUESTION_MS) return keys;
    if (keys.every(({ name, text }) => name === "text" && text?.replaceAll(latest.letter, "") === "")) {
      this.#latest = { ...latest, at: now(), withheld: keys };
      return [];
    }
    // If other text follows at once, the repeat was the first letter of a word such as "yes".
    return keys[0]?.name === "text" ? [...latest.withheld, ...keys] : keys;
  }
}
