import { formatCount } from "../text/format.ts";
import { clip, cutRows, indent } from "../text/layout.ts";
import { CARET, dim, graphemes, type Line, plain, type Size, type Span, span, widthOf } from "../text/line.ts";
import type { Key } from "./keys.ts";

type Typed = "all" | "first" | "none";

/** How far from the caret we look for a grapheme's edge. No keyboard makes a longer grapheme. */
const MAX_GRAPHEME_LENGTH = 128;
const UNDO_DEPTH = 100;
/** Each key lays the draft out again, which for a longer one would be felt. */
const MAX_SHOWN_LENGTH = 20_000;
const WORD = /[\p{L}\p{N}\p{M}_]/u;
const PASTE_LABEL = /\[paste \d+: [\d,]+ \w+\]/g;

const cellsOf = (text: string): number => (/^[ -~]*$/.test(text) ? text.length : widthOf(span(text).text));

/** One row on the screen, and where it starts in the draft. */
interface Row {
  readonly start: number;
  readonly text: string;
}

const startsCommand = (text: string, typed: Typed): boolean => typed !== "none" && /^[!/]/.test(text);

/** Text being typed, with readline's keys. `caret` is an offset into it, always between graphemes. */
export class Draft {
  text = "";
  caret = 0;
  /**
   * Which of the text the user is known to have typed: all of it, its first character, or none.
   * Only a `!` or a `/` that was typed starts a command.
   */
  typed: Typed = "all";
  #killed = "";
  #undo: Pick<Draft, "text" | "caret" | "typed">[] = [];
  #lastKey = "";
  /** The pastes that are collapsed, by the labels that stand for them in the text. */
  readonly #pastes = new Map<string, string>();
  #laidOut: { text: string; width: number; rows: Row[] } | undefined;

  /** The text with its collapsed pastes written out. */
  get whole(): string {
    return this.text.replace(PASTE_LABEL, (label) => this.#pastes.get(label) ?? label);
  }

  get isCommand(): boolean {
    return startsCommand(this.text, this.typed);
  }

  set(text: string, typed: Typed, caret = text.length): void {
    this.#undo = [...this.#undo.slice(-UNDO_DEPTH), { text: this.text, caret: this.caret, typed: this.typed }];
    [this.text, this.caret, this.typed] = [text, caret, text === "" ? "all" : typed];
  }

  /** Fills the draft with a text from elsewhere. A very long one is collapsed, unless it is a command. */
  load(text: string, typed: Typed): void {
    if (startsCommand(text, typed) || text.length <= MAX_SHOWN_LENGTH) this.set(text, typed);
    else this.set(this.#labelFor(text), "none");
  }

  /** Puts `text` in place of what lies between the caret and `other`. A paste's label is removed whole or not at all. */
  replace(other: number, text: string, isPasted = false): void {
    const from = this.#outsideLabel(Math.min(other, this.caret), other === this.caret ? 1 : -1);
    const to = this.#outsideLabel(Math.max(other, this.caret), 1);
    const startsTyped = from > 0 ? this.typed !== "none" : !isPasted && text !== "";
    const typed = this.typed === "all" && !isPasted ? "all" : startsTyped ? "first" : "none";
    this.set(this.text.slice(0, from) + text + this.text.slice(to), typed, from + text.length);
  }

  /** Inserts a short label that stands for a long paste. */
  pasteCollapsed(text: string, from = this.caret): void {
    this.replace(from, this.#labelFor(text), true);
  }

  #labelFor(text: string): string {
    const lines = text.trimEnd().split("\n").length;
    const size = lines > 1 ? formatCount(lines, "line") : formatCount(text.length, "character");
    const label = `[paste ${this.#pastes.size + 1}: ${size}]`;
    this.#pastes.set(label, text);
    return label;
  }

  /** Adds text to the collapsed paste before the caret. Returns false if there is none. */
  extendCollapsed(text: string): boolean {
    const from = this.#outsideLabel(this.caret - 1, -1);
    const earlier = this.#pastes.get(this.text.slice(from, this.caret));
    if (earlier !== undefined) this.pasteCollapsed(earlier + text, from);
    return earlier !== undefined;
  }

  /** Returns false for a key that is not an editing key. */
  press(key: Key): boolean {
    const previous = this.#lastKey;
    this.#lastKey = key.name;
    if (key.text !== undefined) {
      this.replace(this.caret, key.text, key.name === "paste");
      // Undo takes back a typed word at once.
      if (key.name === "text" && previous === "text" && key.text !== " ") this.#undo.pop();
      return true;
    }
    const target = this.#motion(key.name);
    if (target === undefined) return this.#edit(key.name);
    this.caret = this.#outsideLabel(target, target < this.caret ? -1 : 1);
    return true;
  }

  /** Moves the caret one row up or down, and returns false at the edge. `width` does not include the marker. */
  moveAcross(step: 1 | -1, width: number): boolean {
    const { rows, at, beforeCaret } = this.#rows(width);
    const target = rows[at + step];
    if (!target) return false;
    let room = cellsOf(beforeCaret);
    this.caret = target.start;
    for (const grapheme of graphemes(target.text)) {
      room -= cellsOf(grapheme);
      if (room < 0 || this.caret + grapheme.length === rows[at + step + 1]?.start) break;
      this.caret += grapheme.length;
    }
    return true;
  }

  /** Draws the rows around the caret, after `marker`. An input method composes its syllable at the caret. */
  lines(marker: Span, size: Size): Line[] {
    const [width, height] = [size.width - widthOf(marker.text), size.height];
    const { rows, at, beforeCaret } = this.#rows(width);
    const isCut = rows.length > height && height > 1;
    const room = Math.max(1, isCut ? height - 1 : height);
    const top = Math.max(0, Math.min(rows.length - room, at - Math.floor(room / 2)));
    const shown = rows.slice(top, top + room).map(({ text }, index): Line => {
      return top + index === at ? [span(beforeCaret), CARET, span(text.slice(beforeCaret.length))] : [span(text)];
    });
    const place = `${formatCount(rows.length, "line")}, showing ${top + 1}-${top + shown.length}`;
    return indent(isCut ? [...shown, clip([dim(place)], width)] : shown, [marker]);
  }

  /** `at` is the index of the caret's row. The rows are kept, because every frame of a running turn draws the draft. */
  #rows(width: number): { rows: Row[]; at: number; beforeCaret: string } {
    const { text, caret } = this;
    if (this.#laidOut?.text !== text || this.#laidOut.width !== width)
      this.#laidOut = { text, width, rows: rowsOf(text, width) };
    const { rows } = this.#laidOut;
    const at = rows.findLastIndex(({ start }) => start <= caret);
    return { rows, at, beforeCaret: text.slice(rows[at]?.start, caret) };
  }

  /** Moves an offset that is inside a paste's label to the label's start or end. */
  #outsideLabel(offset: number, direction: 1 | -1): number {
    for (const { 0: label, index } of this.#pastes.size > 0 ? this.text.matchAll(PASTE_LABEL) : []) {
      const end = index + label.length;
      if (index < offset && offset < end && this.#pastes.has(label)) return direction > 0 ? end : index;
    }
    return offset;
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
      const from = this.#outsideLabel(Math.min(cutTo, this.caret), -1);
      this.#killed = this.text.slice(from, this.#outsideLabel(Math.max(cutTo, this.caret), 1)) || this.#killed;
      this.replace(cutTo, "");
    } else if (["backspace", "shift+backspace", "ctrl+h"].includes(name)) this.replace(this.#before(), "");
    else if (["delete", "ctrl+d"].includes(name)) this.replace(this.#after(), "");
    else if (["shift+enter", "alt+enter", "ctrl+j"].includes(name)) this.replace(this.caret, "\n");
    else if (["ctrl+_", "ctrl+shift+_", "ctrl+shift+-", "ctrl+-"].includes(name)) Object.assign(this, this.#undo.pop());
    else if (name === "ctrl+y") this.replace(this.caret, this.#killed, true);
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
    if ([start, middle, end].some((offset) => this.#outsideLabel(offset, 1) !== offset)) return;
    this.caret = end;
    this.replace(start, this.text.slice(middle, end) + this.text.slice(start, middle), this.typed !== "all");
  }

  #before(from = this.caret): number {
    return from - ([...graphemes(this.text.slice(Math.max(0, from - MAX_GRAPHEME_LENGTH), from))].at(-1)?.length ?? 0);
  }

  #after(): number {
    const [next = ""] = graphemes(this.text.slice(this.caret, this.caret + MAX_GRAPHEME_LENGTH));
    return this.caret + next.length;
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

function rowsOf(text: string, width: number): Row[] {
  const rows: Row[] = [];
  let start = 0;
  for (const line of text.split("\n")) {
    const raw = [{ text: line, styles: [] }];
    const pieces = cellsOf(line) < width ? [line] : Array.from(cutRows(raw, width, { measure: cellsOf }), plain);
    // Two cells stay free after the last character, where the next syllable is composed.
    if (cellsOf(pieces.at(-1) ?? "") >= width) pieces.push("");
    for (const piece of pieces) {
      rows.push({ start, text: piece });
      start += piece.length;
    }
    start++;
  }
  return rows;
}
