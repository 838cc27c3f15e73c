import { now } from "../../contract/event.ts";
import type { Key } from "./keys.ts";

/** The keys of a word or a sentence follow each other faster than this. */
export const QUIET_MS = 500;
/** Longer than a person needs to notice a change, and than the usual delay before a held key starts to repeat. */
const NEW_QUESTION_MS = 750;
/** For this long after a question has gone, a key may still be meant for it. A slow keyboard repeats after 2 s. */
const STALE_KEY_MS = 3000;
/** A held key repeats faster than this. */
export const REPEAT_GAP_MS = 150;

/** Decides by their timing whether keys can be meant for the question that is on the screen. */
export class AnswerGuard {
  #typedAt = -Infinity;
  #previousEndedAt = -Infinity;
  /** Set if the question closely follows another. `shownAt` is absent until it has been drawn. */
  #followUp: { shownAt?: number; readonly inSameGate: boolean } | undefined;

  /** How long until any key can answer. A user who is typing has not read the question. */
  get typingWait(): number {
    return Math.max(0, this.#typedAt + QUIET_MS - now());
  }

  /** How long until a key can approve. */
  get approvalWait(): number {
    const reading = this.#followUp ? (this.#followUp.shownAt ?? now()) + NEW_QUESTION_MS - now() : 0;
    return Math.max(this.typingWait, reading);
  }

  /** If true, a key may be the first repeat of one that is still held. It counts only if no other follows it. */
  get mayBeRepeat(): boolean {
    return this.#followUp !== undefined && now() - this.#previousEndedAt < STALE_KEY_MS;
  }

  typed(): void {
    this.#typedAt = now();
  }

  gateOpened(): void {
    this.#followUp = now() - this.#previousEndedAt < STALE_KEY_MS ? { inSameGate: false } : undefined;
  }

  questionShown(): void {
    if (this.#followUp) this.#followUp.shownAt ??= now();
  }

  /** The gate took a key and stays open, as it does when the user answers call by call. */
  keyTaken(wasApproval: boolean): void {
    if (wasApproval) {
      this.#previousEndedAt = now();
      this.#followUp = { inSameGate: true };
    } else if (this.#followUp?.inSameGate) {
      // Another key has been pressed since the approval, so that one is neither held nor bouncing.
      this.#followUp = undefined;
    }
  }

  /** The gate was answered or withdrawn. */
  gateClosed(): void {
    this.#typedAt = this.#previousEndedAt = now();
  }
}

/** A process has one keyboard, so its gates share one guard, even where each is opened by a view of its own. */
export const keyboardGuard = new AnswerGuard();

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
