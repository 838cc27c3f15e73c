// Shows a text of any length through a window, and lays out only what comes into view.

import { sumOf } from "../../contract/collections.ts";
import { formatCount, formatNumber } from "../text/format.ts";
import { clip, indent, wrapCells } from "../text/layout.ts";
import { dim, type Line, lengthOf, type Size, type Span, span } from "../text/line.ts";
import { textStart } from "../text/visible.ts";

/** A piece of a text that may be long: one row of the screen, or a stretch that has not been laid out yet. */
export type Part = Line | Stretch;

interface Stretch {
  /** The number of rows that it is likely to take. */
  readonly guess: number;
  layOut(): readonly Part[];
  /** Set once it has been laid out. */
  parts?: readonly Part[];
}

/** About this many characters are laid out at a time, which takes less than a frame. */
const STRETCH_LENGTH = 8000;
/** Each line costs as much as this many characters, so that a stretch of empty lines has an end too. */
const LINE_COST = 20;

/** Draws a few items at once. Many are divided into stretches, and each of those is drawn when it comes into view. */
export function lazily<T>(
  items: readonly T[],
  { lengthOf, width }: { lengthOf(item: T): number; width: number },
  draw: (items: readonly T[]) => Part[],
): Part[] {
  const stretches: Stretch[] = [];
  let [start, length, guess] = [0, 0, 0];
  for (const [index, item] of items.entries()) {
    length += lengthOf(item) + LINE_COST;
    guess += Math.ceil(lengthOf(item) / width) || 1;
    if (length < STRETCH_LENGTH && index < items.length - 1) continue;
    const group = items.slice(start, index + 1);
    stretches.push({ guess, layOut: () => draw(group) });
    [start, length, guess] = [index + 1, 0, 0];
  }
  return stretches.length > 1 ? stretches : draw(items);
}

/** Wraps a line to `width` without losing a character. Its first row follows `first`, and the others follow `rest`. */
export function wrapBehind(line: Line, width: number, first: Line, rest: Line): Part[] {
  const pieces = lengthOf(line) > STRETCH_LENGTH ? piecesOf(line) : [line];
  return lazily(pieces, { lengthOf, width }, (group) =>
    group.flatMap((piece) => indent(wrapCells(piece, width), piece === pieces[0] ? first : rest, rest)),
  );
}

/** Cuts a very long line between characters. */
function piecesOf(line: Line): Line[] {
  const pieces: Span[][] = [];
  let length = Infinity;
  for (const { text, styles } of line) {
    for (let at = 0; at < text.length; ) {
      if (length >= STRETCH_LENGTH / 2) [pieces[pieces.length], length] = [[], 0];
      const taken = textStart(text.slice(at), STRETCH_LENGTH) || text.slice(at, at + STRETCH_LENGTH);
      pieces.at(-1)?.push({ text: taken, styles });
      at += taken.length;
      length += taken.length;
    }
  }
  return pieces;
}

/** Lays everything out, for text that is printed and not scrolled. */
export function allLines(parts: readonly Part[]): Line[] {
  return parts.flatMap((part) => (isStretch(part) ? allLines(part.layOut()) : [part]));
}

/** How many rows the parts take, as far as that is known. */
export const heightOf = (parts: readonly Part[]): number => sumOf(parts, (part) => (isStretch(part) ? part.guess : 1));

const isStretch = (part: Part): part is Stretch => "layOut" in part;

/** Replaces each stretch that has been laid out with its parts. */
const opened = (parts: readonly Part[]): Part[] =>
  parts.flatMap((part) => (isStretch(part) && part.parts ? opened(part.parts) : [part]));

/** A window onto more lines than fit. It always says how many are out of sight. */
export class Scroll {
  /** Whether the last line has been in view. */
  hasShownEnd = false;
  #top = 0;
  #page = 1;
  #last = 0;
  /** The window came here from further down, or by a jump to the end. */
  #isFromBelow = false;

  /** Returns false for a key that does not scroll. */
  press(name: string): boolean {
    const [page, all] = [this.#page, Infinity];
    const steps: Record<string, number> = { up: -1, down: 1, pageup: -page, pagedown: page, home: -all, end: all };
    const step = steps[name];
    if (step === undefined) return false;
    this.#top = Math.max(0, Math.min(this.#last, this.#top + step));
    this.#isFromBelow = ["up", "pageup", "end"].includes(name);
    return true;
  }

  window(all: readonly Part[], size: Size): Line[] {
    const parts = opened(all);
    const total = heightOf(parts);
    this.#page = Math.max(1, total <= size.height ? size.height : size.height - 1);
    this.#last = Math.max(0, total - this.#page);
    const top = Math.min(this.#top, this.#last);
    const lines: Line[] = [];
    let end = 0;
    for (const part of parts) {
      if (end >= top + this.#page) break;
      end += heightOf([part]);
      if (end <= top) continue;
      if (isStretch(part)) {
        part.parts = part.layOut();
        // The guess may be wrong. The rows that the reader has come from keep their place, so that none is skipped.
        if (this.#isFromBelow) this.#top = Math.max(0, top + heightOf(part.parts) - part.guess);
        return this.window(all, size);
      }
      lines.push(part);
    }
    this.#top = top;
    const below = this.#last - top;
    this.hasShownEnd ||= below === 0;
    if (total <= size.height) return lines;
    const about = parts.some(isStretch) ? "about " : "";
    const more = span(below > 0 ? `↓ ${about}${formatCount(below, "more line")}  ` : "", "warn", "bold");
    const above = span(top > 0 ? `↑ ${about}${formatNumber(top)} above  ` : "", "warn");
    return [...lines, clip([more, above, dim("↑↓ PgUp PgDn scroll")], size.width)];
  }
}
