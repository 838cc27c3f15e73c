import { graphemes } from "../text/cells.ts";
import type { Key } from "./keys.ts";

/** How far from the caret we look for a grapheme's edge. No keyboard makes a longer grapheme. */
const MAX_GRAPHEME_LENGTH = 128;
const UNDO_DEPTH = 100;
const WORD = /[\p{L}\p{N}\p{M}_]/u;

/** Text being typed, with readline's keys. `caret` is an offset into it, always between graphemes. */
export class Draft {
  text = "";
  caret = 0;
  #killed = "";
  #undo: { text: string; caret: number }[] = [];
  #lastKey = "";

  set(text: string, caret = text.length): void {
    this.#undo = [...this.#undo.slice(-UNDO_DEPTH), { text: this.text, caret: this.caret }];
    this.text = text;
    this.caret = caret;
  }

  /** Puts `text` in place of what lies between the caret and `other`. */
  replace(other: number, text: string): void {
    const [from, to] = [Math.min(other, this.caret), Math.max(other, this.caret)];
    this.set(this.text.slice(0, from) + text + this.text.slice(to), from + text.length);
  }

  /** Returns false for a key that is not an editing key. */
  press(key: Key): boolean {
    const previous = this.#lastKey;
    this.#lastKey = key.name;
    if (key.text !== undefined) {
      this.replace(this.caret, key.text);
      // Undo takes back a typed word at once.
      if (key.name === "text" && previous === "text" && key.text !== " ") this.#undo.pop();
      return true;
    }
    const target = this.#motion(key.name);
    if (target === undefined) return this.#edit(key.name);
    this.caret = target;
    return true;
  }

  #motion(name: string): number | undefined {
    if (["left", "ctrl+b"].includes(name)) return this.#before();
    if (["right", "ctrl+f"].includes(name)) return this.#after();
    if (["home", "ctrl+a"].includes(name)) return this.#lineStart();
    if (["end", "ctrl+e"].includes(name)) return this.#lineEnd();
    if (["alt+b", "alt+left", "ctrl+left"].includes(name)) return this.#word(-1, WORD);
    if (["alt+f", "alt+right", "ctrl+right"].includes(name)) return this.#word(1, WORD);
    return undefined;
  }

  #edit(name: string): boolean {
    const cutTo = this.#killTarget(name);
    if (cutTo !== undefined) {
      this.#killed = this.text.slice(Math.min(cutTo, this.caret), Math.max(cutTo, this.caret)) || this.#killed;
      this.replace(cutTo, "");
    } else if (["backspace", "shift+backspace", "ctrl+h"].includes(name)) this.replace(this.#before(), "");
    else if (["delete", "ctrl+d"].includes(name)) this.replace(this.#after(), "");
    else if (["shift+enter", "alt+enter", "ctrl+j"].includes(name)) this.replace(this.caret, "\n");
    else if (["ctrl+_", "ctrl+shift+_", "ctrl+shift+-", "ctrl+-"].includes(name)) Object.assign(this, this.#undo.pop());
    else if (name === "ctrl+y") this.replace(this.caret, this.#killed);
    else if (name === "ctrl+t") this.#transpose();
    else return false;
    return true;
  }

  /** Returns the far end of the text that a key cuts. */
  #killTarget(name: string): number | undefined {
    if (name === "ctrl+u") return Math.min(this.#lineStart(), this.#before());
    if (name === "ctrl+k") return Math.max(this.#lineEnd(), this.#after());
    if (name === "ctrl+w") return this.#word(-1, /\S/);
    if (["alt+backspace", "ctrl+backspace"].includes(name)) return this.#word(-1, WORD);
    if (["alt+d", "ctrl+delete"].includes(name)) return this.#word(1, WORD);
    return undefined;
  }

  #transpose(): void {
    const end = this.#after();
    const middle = this.#before(end);
    const start = this.#before(middle);
    this.caret = end;
    this.replace(start, this.text.slice(middle, end) + this.text.slice(start, middle));
  }

  #before(from = this.caret): number {
    return from - ([...graphemes(this.text.slice(Math.max(0, from - MAX_GRAPHEME_LENGTH), from))].at(-1)?.length ?? 0);
  }

  #after(from = this.caret): number {
    const [next = ""] = graphemes(this.text.slice(from, from + MAX_GRAPHEME_LENGTH));
    return from + next.length;
  }

  #lineStart(): number {
    return this.text.slice(0, this.caret).lastIndexOf("\n") + 1;
  }

  #lineEnd(): number {
    const end = this.text.indexOf("\n", this.caret);
    return end < 0 ? this.text.length : end;
  }

  /** Returns the offset after skipping any separators and then one word. */
  #word(direction: 1 | -1, letter: RegExp): number {
    const side = [...graphemes(direction > 0 ? this.text.slice(this.caret) : this.text.slice(0, this.caret))];
    let [offset, inWord] = [this.caret, false];
    for (const grapheme of direction > 0 ? side : side.reverse()) {
      if (letter.test(grapheme)) inWord = true;
      else if (inWord) break;
      offset += direction * grapheme.length;
    }
    return offset;
  }
}
