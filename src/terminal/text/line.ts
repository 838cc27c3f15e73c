import stringWidth from "string-width";
import { sumOf } from "../../contract/collections.ts";
import { visibleLine } from "./visible.ts";

/** What a piece of text means. The theme decides how that looks. */
export type Style =
  | ("bold" | "dim" | "italic" | "underline" | "strike" | "accent" | "good" | "bad" | "warn" | "code")
  | ("keyword" | "string" | "literal" | "name" | "comment")
  | ("added" | "addedWord" | "removed" | "removedWord");

export interface Span {
  readonly text: string;
  readonly styles: readonly Style[];
}

/** One row of the screen. */
export type Line = readonly Span[];

export interface Size {
  readonly width: number;
  readonly height: number;
}

/** A panel that takes the keys, such as the gate. A bar in its tone runs down its side. */
export interface Card {
  readonly tone: Style;
  lines(size: Size): Line[];
}

/** Makes a span. All text goes through here, which spells out the control characters that could act on the terminal. */
export function span(text: string, ...styles: Style[]): Span {
  return { text: visibleLine(text.replaceAll("\t", "    ")), styles };
}

export function linesOf(text: string, ...styles: Style[]): Line[] {
  return text.split("\n").map((row) => [span(row, ...styles)]);
}

/** Splits styled pieces of raw text at their line breaks. Each line still has to pass through `spelledOut`. */
export function splitLines(pieces: readonly Span[]): Line[] {
  const lines: Span[][] = [[]];
  for (const { text, styles } of pieces) {
    for (const [index, part] of text.split("\n").entries()) {
      if (index > 0) lines.push([]);
      lines.at(-1)?.push({ text: part, styles });
    }
  }
  return lines;
}

export const spelledOut = (pieces: Line): Line => pieces.map(({ text, styles }) => span(text, ...styles));
export const dim = (text: string): Span => span(text, "dim");
export const spaces = (count: number): Span => span(" ".repeat(Math.max(0, count)));
/** Marks the place in a line where the terminal's cursor belongs. */
export const CARET = span("");

export const plain = (line: Line): string => line.map(({ text }) => text).join("");
export const lengthOf = (line: Line): number => sumOf(line, ({ text }) => text.length);
export const lineWidth = (line: Line): number => sumOf(line, ({ text }) => widthOf(text));
export const caretColumn = (line: Line): number => lineWidth(line.slice(0, line.indexOf(CARET)));

// Latin and Russian letters, the symbols that we draw, kana, Han and whole Hangul syllables. Each is a grapheme of known
// width, so the usual text is measured without the segmenter, which is slow to start and to run.
const PLAIN = /^[ -~·×…←-↓⊘─-╿▸○•✓✗⠀-⣿À-ɏА-яぁ-ゖァ-ヺ一-鿿가-힣]*$/;
const FIRST_WIDE = "ぁ".charCodeAt(0);
const PIECE = 256;
const MAX_CACHED_WIDTHS = 10_000;
const cachedWidths = new Map<string, number>();
let segmenter: Intl.Segmenter | undefined;

/** The number of terminal cells that a text without control characters takes. */
export function widthOf(text: string): number {
  let width = 0;
  if (PLAIN.test(text)) {
    for (let index = 0; index < text.length; index++) width += text.charCodeAt(index) >= FIRST_WIDE ? 2 : 1;
    return width;
  }
  for (const grapheme of cachedWidths.has(text) ? [text] : graphemes(text)) width += graphemeWidth(grapheme);
  return width;
}

/** Measuring one emoji is slow, and a long text measures the same few again and again. */
function graphemeWidth(grapheme: string): number {
  const width = cachedWidths.get(grapheme) ?? stringWidth(grapheme);
  if (cachedWidths.size >= MAX_CACHED_WIDTHS) cachedWidths.clear();
  cachedWidths.set(grapheme, width);
  return width;
}

/** What a person sees as single characters. */
export function* graphemes(text: string): Generator<string> {
  if (PLAIN.test(text)) return yield* text;
  segmenter ??= new Intl.Segmenter();
  // In pieces, since the segmenter takes quadratic time over a long text. A piece's last grapheme may be unfinished.
  for (let start = 0; start < text.length; ) {
    const split = /[\ud800-\udbff]/.test(text.charAt(start + PIECE - 1));
    const end = start + PIECE + (split ? 1 : 0);
    const found = Array.from(segmenter.segment(text.slice(start, end)), ({ segment }) => segment);
    if (end < text.length && found.length > 1) found.pop();
    for (const grapheme of found) start += grapheme.length;
    yield* found;
  }
}
