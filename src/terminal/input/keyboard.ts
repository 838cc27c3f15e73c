import type { ReadStream } from "node:tty";
import { isDumb } from "../text/visible.ts";
import { type Key, KeyDecoder } from "./keys.ts";

// Bracketed paste, and the two protocols by which a terminal can tell Shift+Enter from Enter.
const MODES_ON = "\x1b[?2004h\x1b[>1u\x1b[>4;2m";
const MODES_OFF = "\x1b[>4m\x1b[<u\x1b[?2004l";
const ESCAPE_MS = 40;
/** This many lines in one read are a paste: a person cannot type so fast, and a script sends fewer. */
const PASTED_LINES = 5;
const PASTE_GAP_MS = 50;
const PASTED_KEYS: Partial<Record<string, string>> = { enter: "\n", "ctrl+j": "\n", tab: "\t" };

/** Reads keys from the terminal in raw mode. `onKeys` gets the keys of one read together. */
export class Keyboard {
  taken = false;
  readonly #input: ReadStream;
  readonly #output: NodeJS.WriteStream;
  readonly #onKeys: (keys: readonly Key[]) => void;
  readonly #decoder = new KeyDecoder();
  #escapeTimer: NodeJS.Timeout | undefined;
  #pastedAt = -Infinity;

  constructor(input: ReadStream, output: NodeJS.WriteStream, onKeys: (keys: readonly Key[]) => void) {
    this.#input = input;
    this.#output = output;
    this.#onKeys = onKeys;
    // Every call on a closed terminal fails. The errors can be ignored, because SIGHUP then ends the program.
    input.setEncoding("utf8").on("error", () => {});
  }

  take(): void {
    if (this.taken) return;
    this.taken = true;
    this.#input.setRawMode(true).on("data", this.#read).resume();
    if (!isDumb()) this.#output.write(MODES_ON);
  }

  release(): void {
    if (!this.taken) return;
    this.taken = false;
    clearTimeout(this.#escapeTimer);
    this.#input.off("data", this.#read).pause().setRawMode(false);
    // This comes last, so that a key that is sent in answer to it is not taken in raw mode.
    if (!isDumb()) this.#output.write(MODES_OFF);
  }

  readonly #read = (chunk: string): void => {
    clearTimeout(this.#escapeTimer);
    const keys = this.#joinUnmarkedPaste(this.#decoder.push(chunk));
    if (this.#decoder.undecided) this.#escapeTimer = setTimeout(() => this.#onKeys(this.#decoder.flush()), ESCAPE_MS);
    if (keys.length > 0) this.#onKeys(keys);
  };

  /** Some terminals do not mark a paste. Its lines are joined here, or each would be sent as a message. */
  #joinUnmarkedPaste(keys: Key[]): Key[] {
    const texts = keys.map(({ name, text }) => (name === "text" ? text : PASTED_KEYS[name]));
    const goesOn = performance.now() - this.#pastedAt < PASTE_GAP_MS;
    if (keys.length === 0 || texts.includes(undefined)) return keys;
    const lines = texts.join("").split("\n");
    // Even a short paste must run nothing, so a line that would start bash counts as typed only if it comes alone.
    const hidesCommand = lines.filter(Boolean).length > 1 && lines.some((line) => line.startsWith("!"));
    if (!goesOn && !hidesCommand && lines.length <= PASTED_LINES) return keys;
    // The gap is timed from after the paste is drawn, because drawing may take longer than the gap itself.
    queueMicrotask(() => {
      this.#pastedAt = performance.now();
    });
    return [{ name: "paste", text: texts.join("") }];
  }
}
