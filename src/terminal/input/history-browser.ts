import { Draft } from "./draft.ts";
import type { Key } from "./keys.ts";
import type { PromptHistory } from "./prompt-history.ts";

/** Brings earlier prompts into the draft, by stepping or by searching, and can restore what was being typed. */
export class HistoryBrowser {
  /** Set during a search. */
  query: Draft | undefined;
  found = true;
  readonly #history: PromptHistory;
  readonly #draft: Draft;
  /** How many prompts back the draft is. At 0 it holds the user's own unsent text. */
  #depth = 0;
  #unsent: Pick<Draft, "text" | "typed"> = { text: "", typed: "all" };

  constructor(history: PromptHistory, draft: Draft) {
    this.#history = history;
    this.#draft = draft;
  }

  step(by: number): void {
    const depth = this.#depth + by;
    if (depth >= 0 && depth <= this.#history.entries.length) this.#go(depth);
  }

  reset(): void {
    this.#depth = 0;
  }

  /** Returns false if the search has no use for the key. Such a key ends the search and keeps the match. */
  search(key: Key): boolean {
    if (key.name === "ctrl+r") {
      if (this.query) this.#find(this.query.text, this.#depth + 1);
      else [this.query, this.found] = [new Draft(), true];
      return true;
    }
    if (!this.query) return false;
    if (key.text !== undefined || key.name === "backspace") {
      this.query.press(key);
      this.#find(this.query.text, 1);
      return true;
    }
    this.query = undefined;
    const cancelled = ["escape", "ctrl+g", "ctrl+c"].includes(key.name);
    if (cancelled) this.#go(0);
    return cancelled;
  }

  #find(query: string, from: number): void {
    const matches = (text: string): boolean => text.toLowerCase().includes(query.toLowerCase());
    const index = this.#history.entries.toReversed().findIndex((text, place) => place + 1 >= from && matches(text));
    this.found = index >= 0;
    if (this.found) this.#go(index + 1);
  }

  #go(depth: number): void {
    if (this.#depth === 0) this.#unsent = { text: this.#draft.text, typed: this.#draft.typed };
    this.#depth = depth;
    if (depth === 0) this.#draft.set(this.#unsent.text, this.#unsent.typed);
    // A message that looked like a command was saved with a space before it, so it is still a message.
    else this.#draft.set(this.#history.entries.at(-depth) ?? "", "first");
  }
}
