import { applicationKey, type Key, nameOf, sequenceKey } from "./key-sequence.ts";

export { type Key, letterOf } from "./key-sequence.ts";

const ESC = "\x1b";
const PASTE_START = `${ESC}[200~`;
const PASTE_END = `${ESC}[201~`;
/** What follows an escape: a function key of the Linux console, a control sequence, `O` and a letter, or a key with Alt. */
const SEQUENCE = /^(?:\[\[[A-E]|\[([0-?]*)[ -/]*([@-~])|O(\d*)([A-Zj-y])|([^[O]))/u;
const UNFINISHED = /^(?:\[\[|\[[0-?]*[ -/]*|O)?$/;

/** Turns what a terminal sends into keys, wherever the chunks happen to be cut. */
export class KeyDecoder {
  #pending = "";
  #paste: string | undefined;

  /** True after an escape that may be the Esc key or the start of a sequence. Call `flush` if nothing follows. */
  get undecided(): boolean {
    return this.#pending !== "" && this.#paste === undefined;
  }

  push(chunk: string): Key[] {
    const keys: Key[] = [];
    let rest = this.#pending + chunk;
    this.#pending = "";
    while (rest) rest = this.#paste === undefined ? this.#key(rest, keys) : this.#pasted(rest, keys);
    return keys;
  }

  flush(): Key[] {
    // An unfinished sequence is kept, because over a slow link the rest of it may still arrive.
    if (this.#pending !== ESC && this.#pending !== `${ESC}O`) return [];
    const keys = this.#pending === ESC ? [{ name: "escape" }] : [];
    this.#pending = "";
    return keys;
  }

  #key(input: string, keys: Key[]): string {
    const [text] = /^\P{Cc}+/u.exec(input) ?? [];
    if (text) {
      keys.push({ name: "text", text });
      return input.slice(text.length);
    }
    if (input.startsWith(PASTE_START)) {
      this.#paste = "";
      return input.slice(PASTE_START.length);
    }
    if (input[0] !== ESC) {
      // A line feed by itself is Ctrl-J. After text it is a script's Enter, or one typed before we took the terminal.
      const isEnter = input[0] === "\n" && keys.at(-1)?.name === "text";
      keys.push({ name: isEnter ? "enter" : nameOf(input.charCodeAt(0)) });
      return input.slice(input.startsWith("\r\n") ? 2 : 1);
    }
    const tail = input.slice(1);
    if (UNFINISHED.test(tail)) {
      this.#pending = input;
      return "";
    }
    const [whole = "", parameters = "", final, modifiers = "", letter, withAlt] = SEQUENCE.exec(tail) ?? [];
    if (withAlt === ESC) {
      // Some terminals send Alt with an arrow as an escape before the arrow's sequence.
      const arrow = /^.\[([A-D])/.exec(tail)?.[1];
      keys.push((arrow && sequenceKey("1;3", arrow)) || { name: "escape" });
      return arrow ? tail.slice(3) : tail;
    }
    if (withAlt) keys.push({ name: `alt+${nameOf(withAlt.codePointAt(0) ?? 0)}` });
    const key = final ? sequenceKey(parameters, final) : letter && applicationKey(modifiers, letter);
    if (key) keys.push(key);
    return tail.slice(whole.length);
  }

  #pasted(input: string, keys: Key[]): string {
    const end = input.indexOf(PASTE_END);
    if (end < 0) {
      this.#paste += input.slice(0, -PASTE_END.length);
      this.#pending = input.slice(-PASTE_END.length);
      return "";
    }
    keys.push({ name: "paste", text: (this.#paste + input.slice(0, end)).replace(/\r\n?/g, "\n") });
    this.#paste = undefined;
    return input.slice(end + PASTE_END.length);
  }
}
