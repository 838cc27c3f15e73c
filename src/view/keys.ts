/** `name` is like `enter`, `ctrl+a` or `alt+left`. A `text` is a run of typed characters. */
export type Key =
  { readonly name: "text" | "paste"; readonly text: string } | { readonly name: string; readonly text?: undefined };

const ESC = "\x1b";
const PASTE_START = `${ESC}[200~`;
const PASTE_END = `${ESC}[201~`;
/** What follows an escape: a control sequence, a keypad key, or a key with Alt. */
const SEQUENCE = /^(?:\[([0-?]*)[ -/]*([@-~])|O([A-Z])|([^[O]))/u;
const UNFINISHED = /^(?:\[[0-?]*[ -/]*|O)?$/;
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
const CODES: Record<number, string> = {
  8: "backspace",
  9: "tab",
  13: "enter",
  27: "escape",
  127: "backspace",
  57414: "enter",
};
const JAMO = "ㅁㅠㅊㅇㄷㄹㅎㅗㅑㅓㅏㅣㅡㅜㅐㅔㅂㄱㄴㅅㅕㅍㅈㅌㅛㅋ";

/** The letter on the key that typed a character, whether in capitals or in Korean input mode. */
export function letterOf(character: string): string {
  const index = character.length === 1 ? JAMO.indexOf(character) : -1;
  return index < 0 ? character.toLowerCase() : String.fromCharCode(97 + index);
}

/** Turns what a terminal sends into keys, wherever the chunks happen to be cut. */
export class KeyDecoder {
  #pending = "";
  #paste: string | undefined;

  /** An escape has come that may be the Esc key or the start of a sequence. Only time can tell: see `flush`. */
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
    // A sequence that has surely begun may still end: over a slow link, it may be the start of a paste.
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
    const [whole = "", parameters = "", final, keypad, withAlt] = SEQUENCE.exec(tail) ?? [];
    if (withAlt === ESC) {
      // Some terminals send Alt with an arrow as an escape before the arrow's sequence.
      const arrow = /^.\[([A-D])/.exec(tail)?.[1];
      keys.push({ name: arrow ? `alt+${FINALS[arrow]}` : "escape" });
      return arrow ? tail.slice(3) : tail;
    }
    if (withAlt) keys.push({ name: `alt+${nameOf(withAlt.codePointAt(0) ?? 0)}` });
    else if (whole) keys.push(sequenceKey(parameters, final ?? keypad ?? ""));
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

function nameOf(code: number): string {
  if (code < 32 && !CODES[code]) return `ctrl+${String.fromCharCode(code + 64).toLowerCase()}`;
  return CODES[code] ?? letterOf(String.fromCodePoint(code));
}

/** Also reads the two ways in which terminals report keys such as Shift+Enter: `13;2u` and `27;2;13~`. */
function sequenceKey(parameters: string, final: string): Key {
  if (final === "Z") return { name: "shift+tab" };
  const [first = 0, modifiers = 1, third] = parameters.split(";").map((part) => Number.parseInt(part, 10) || undefined);
  const held = ["shift+", "alt+", "ctrl+"]
    .filter((_, bit) => (modifiers - 1) & (1 << bit))
    .reverse()
    .join("");
  const code = final === "u" ? first : final === "~" && first === 27 ? third : undefined;
  if (code === undefined) return { name: held + ((final === "~" ? TILDES[first] : FINALS[final]) ?? "unknown") };
  if (code > 0x10ffff) return { name: "unknown" };
  const character = String.fromCodePoint(code);
  const isText = (held === "" || held === "shift+") && /\P{C}/u.test(character);
  return isText ? { name: "text", text: character } : { name: held + nameOf(code) };
}
