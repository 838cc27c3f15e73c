// The key codes and modifier bits are those of https://sw.kovidgoyal.net/kitty/keyboard-protocol/.

/** `name` is like `enter`, `ctrl+a` or `alt+left`. A `text` is a run of typed characters. */
export type Key =
  { readonly name: "text" | "paste"; readonly text: string } | { readonly name: string; readonly text?: undefined };

const FINALS: Record<string, string> = { A: "up", B: "down", C: "right", D: "left", H: "home", F: "end", M: "enter" };
const TILDES: Record<string, string> = {
  1: "home",
  3: "delete",
  4: "end",
  5: "pageup",
  6: "pagedown",
  7: "home",
  8: "end",
};
const CODES: Record<number, string> = { 8: "backspace", 9: "tab", 13: "enter", 27: "escape", 127: "backspace" };
const JAMO = "ㅁㅠㅊㅇㄷㄹㅎㅗㅑㅓㅏㅣㅡㅜㅐㅔㅂㄱㄴㅅㅕㅍㅈㅌㅛㅋ";

/** The keypad's keys have consecutive codes, in this order. */
const KEYPAD = [
  ..."0123456789./*-+",
  "enter",
  ..."=,",
  ..."left right up down pageup pagedown home end insert delete".split(" "),
];
const FIRST_KEYPAD_CODE = 57399;
const MODIFIER_BITS = { meta: 32, hyper: 16, super: 8, ctrl: 4, alt: 2, shift: 1 };
const CAPS_LOCK_BIT = 64;
const RELEASE_EVENT = 3;

/** The letter on the key that typed a character, whether in capitals or in Korean input mode. */
export function letterOf(character: string): string {
  const index = character.length === 1 ? JAMO.indexOf(character) : -1;
  return index < 0 ? character.toLowerCase() : String.fromCharCode(97 + index);
}

/** The name of the key that sends this code point. */
function nameOf(code: number): string {
  if (code < 32 && !CODES[code]) return `ctrl+${String.fromCharCode(code + 64).toLowerCase()}`;
  return CODES[code] ?? letterOf(String.fromCodePoint(code));
}

/**
 * Reads the key in a control sequence, including both forms that terminals use for keys such as Shift+Enter: `13;2u`
 * and `27;2;13~`. Returns nothing for a key that we have no use for, such as F13, Num Lock or a media key.
 */
function sequenceKey(parameters: string, final: string): Key | undefined {
  if (final === "Z") return { name: "shift+tab" };
  const [[first = 0, shifted] = [], [modifiers = 1, event] = [], [third] = []] = parameters
    .split(";")
    .map((field) => field.split(":").map((part) => Number.parseInt(part, 10) || undefined));
  if (event === RELEASE_EVENT) return undefined;
  const bits = modifiers - 1;
  if (final === "u") return codeKey(first, bits, shifted);
  // In xterm's form, the code already has Shift applied.
  if (final === "~" && first === 27 && third !== undefined) return codeKey(third, bits, third);
  const name = final === "~" ? TILDES[first] : FINALS[final];
  return name ? { name: prefixOf(bits) + name } : undefined;
}

/** Reads `ESC O` and a letter. An earlier program may have left the keypad in the mode where it sends these. */
function applicationKey(modifiers: string, final: string): Key | undefined {
  if (final === "X") return { name: "text", text: "=" };
  if (final < "j" || final > "y") return sequenceKey(`1;${modifiers}`, final);
  return { name: "text", text: String.fromCharCode(final.charCodeAt(0) - 64) };
}

function codeKey(code: number, bits: number, shifted: number | undefined): Key | undefined {
  const held = prefixOf(bits);
  const types = held === "" || held === "shift+";
  const keypad = KEYPAD[code - FIRST_KEYPAD_CODE];
  if (keypad) return types && keypad.length === 1 ? { name: "text", text: keypad } : { name: held + keypad };
  if (code === 0 || Math.max(code, shifted ?? 0) > 0x10ffff) return undefined;
  const character = String.fromCodePoint(code);
  // All other function keys have codes in Unicode's private use area.
  if (/[\p{Co}\p{Cs}]/u.test(character)) return undefined;
  if (!types || /\p{C}/u.test(character)) return { name: held + nameOf(code) };
  if (shifted) return { name: "text", text: String.fromCodePoint(shifted) };
  const isCapital = (held === "shift+") !== Boolean(bits & CAPS_LOCK_BIT);
  return { name: "text", text: isCapital ? character.toUpperCase() : character };
}

/** Caps Lock and Num Lock are left out, so that a shortcut works whichever way they are set. */
function prefixOf(bits: number): string {
  return Object.entries(MODIFIER_BITS)
    .map(([name, bit]) => (bits & bit ? `${name}+` : ""))
    .join("");
}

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
