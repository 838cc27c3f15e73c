import { appendFileSync, mkdirSync, readFileSync, renameSync, statSync } from "node:fs";
import { dirname } from "node:path";
import { codeOf, messageOf } from "../../contract/errors.ts";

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
      mkdirSync(dirname(file), { recursive: true, mode: 0o700 });
      if ((statSync(file, { throwIfNoEntry: false })?.size ?? 0) > MAX_FILE_BYTES) renameSync(file, `${file}.1`);
      // The line feed comes first, so that a line cut short by a crash spoils no other.
      appendFileSync(file, `\n${JSON.stringify({ version: VERSION, text })}`, { mode: 0o600 });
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
  try {
    return readFileSync(file, "utf8").split("\n").flatMap(promptOn);
  } catch (error) {
    if (codeOf(error) === "ENOENT") return [];
    throw error;
  }
}

function promptOn(line: string): string[] {
  try {
    const { version, text }: Record<string, unknown> = JSON.parse(line);
    return version === VERSION && typeof text === "string" ? [text] : [];
  } catch {
    return [];
  }
}
