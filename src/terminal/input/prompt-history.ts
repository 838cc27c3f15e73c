import { appendFileSync, mkdirSync, readFileSync, renameSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { messageOf, tryParseJson } from "../../contract/errors.ts";
import { fieldsOf } from "../../contract/json.ts";
import { PRIVATE_FILE, PRIVATE_FOLDER } from "../../workspace/folders.ts";
import { Draft } from "./draft.ts";
import type { Key } from "./keys.ts";

const VERSION = 1;
const MAX_FILE_BYTES = 1_000_000;
const MAX_PROMPT_LENGTH = 50_000;

/**
 * Earlier prompts, one JSON line each. An instance only ever appends whole lines, so any number can share the file.
 * A full file is renamed to `.1`, which is still read.
 */
export class PromptHistory {
  readonly #warn: (message: string) => void;
  #file: string | undefined;
  #entries: string[] | undefined;

  constructor(file: string | undefined, warn: (message: string) => void) {
    this.#file = file;
    this.#warn = warn;
  }

  /** The prompts, oldest first and without repeats. They are read on first use, to keep start-up quick. */
  get entries(): readonly string[] {
    this.#entries ??= latestOfEach(this.#guarded((file) => [`${file}.1`, file].flatMap(promptsIn)) ?? []);
    return this.#entries;
  }

  add(text: string): void {
    this.#entries = latestOfEach([...this.entries, text]);
    if (text.length > MAX_PROMPT_LENGTH) return;
    this.#guarded((file) => {
      mkdirSync(dirname(file), { recursive: true, mode: PRIVATE_FOLDER });
      if ((statSync(file, { throwIfNoEntry: false })?.size ?? 0) > MAX_FILE_BYTES) renameSync(file, `${file}.1`);
      // The line feed comes first, so that a line cut short by a crash spoils no other.
      appendFileSync(file, `\n${JSON.stringify({ version: VERSION, text })}`, { mode: PRIVATE_FILE });
    });
  }

  #guarded<T>(work: (file: string) => T): T | undefined {
    try {
      return this.#file === undefined ? undefined : work(this.#file);
    } catch (error) {
      this.#file = undefined;
      this.#warn(`Prompts will not be remembered after this run: ${messageOf(error)}`);
      return undefined;
    }
  }
}

const latestOfEach = (texts: readonly string[]): string[] => [...new Set(texts.toReversed())].reverse();

function promptsIn(file: string): string[] {
  const lines = statSync(file, { throwIfNoEntry: false }) ? readFileSync(file, "utf8").split("\n") : [];
  return lines.flatMap((line) => {
    const { version, text } = fieldsOf(tryParseJson(line));
    return version === VERSION && typeof text === "string" ? text : [];
  });
}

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
    else this.#draft.load(this.#history.entries.at(-depth) ?? "", "first");
  }
}
