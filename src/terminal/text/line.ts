import stringWidth from "string-width";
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

export interface Caret {
  readonly row: number;
  readonly column: number;
}

/** Lines, and the place among them where the terminal's cursor belongs. */
export interface Panel {
  readonly lines: readonly Line[];
  readonly caret?: Caret;
}

/** Makes a span. All text goes through here, which spells out the control characters that could act on the terminal. */
export function span(text: string, ...styles: Style[]): Span {
  return { text: visibleLine(text.replaceAll("\t", "    ")), styles };
}

export function linesOf(text: string, ...styles: Style[]): Line[] {
  return text.split("\n").map((row) => [span(row, ...styles)]);
}

/** Separates the items of a summary line. */
export const DOT = span(" · ", "dim");
export const spaces = (count: number): Span => span(" ".repeat(Math.max(0, count)));
export const lineWidth = (line: Line): number => line.reduce((sum, { text }) => sum + widthOf(text), 0);

/** Cuts a line that is too wide, and marks the cut. */
export function clip(line: Line, width: number): Line {
  // Most lines fit, and are measured faster whole. A very long one is read only as far as the cut.
  if (line.every(({ text }) => text.length <= width) && lineWidth(line) <= width) return line;
  const kept: Span[] = [];
  let used = 0;
  let cut: Line | undefined;
  for (const { text, styles } of line) {
    let taken = "";
    for (const grapheme of graphemes(text)) {
      used += widthOf(grapheme);
      if (used >= width) cut ??= [...kept, { text: `${taken}…`, styles }];
      if (used > width) return width > 0 && cut ? cut : [];
      taken += grapheme;
    }
    kept.push({ text, styles });
  }
  return line;
}

/** Cuts the middle out of a span that is too wide, because a path or a command often differs from others at its end. */
export function clipMiddle({ text, styles }: Span, width: number): Span {
  if (widthOf(text) <= width) return { text, styles };
  const take = (characters: readonly string[], room: number): string[] => {
    let used = 0;
    const count = characters.findIndex((character) => {
      used += widthOf(character);
      return used > room;
    });
    return characters.slice(0, count);
  };
  const characters = [...graphemes(text)];
  const start = take(characters, Math.floor(width * 0.4)).join("");
  const end = take(characters.reverse(), width - widthOf(start) - 1).reverse();
  return { text: width > 0 ? `${start}…${end.join("")}` : "", styles };
}

/** Makes a line exactly `width` cells wide. */
export function fit(line: Line, width: number, align: "left" | "right" | "center" = "left"): Line {
  const clipped = clip(line, width);
  const room = width - lineWidth(clipped);
  const before = { left: 0, center: Math.floor(room / 2), right: room }[align];
  return [spaces(before), ...clipped, spaces(room - before)];
}

/** Sets items side by side, and starts a new line rather than split one. */
export function pack(items: readonly Line[], width: number, separator: Span): Line[] {
  const lines: Line[] = [];
  for (const item of items) {
    const joined = [...(lines.at(-1) ?? []), separator, ...item];
    if (lines.length > 0 && lineWidth(joined) <= width) lines[lines.length - 1] = joined;
    else lines.push(clip(item, width));
  }
  return lines;
}

/** Lists keys and their effects, for the foot of a panel. */
export function keyHints(hints: Readonly<Record<string, string>>, width: number): Line[] {
  const items = Object.entries(hints).map(([key, effect]) => [span(key, "bold", "accent"), span(` ${effect}`)]);
  return pack(items, width, spaces(2));
}

/** Joins the groups that have anything in them, with an empty line between. */
export function paragraphs<T>(groups: readonly (readonly (T | Line)[])[]): (T | Line)[] {
  return groups.filter((group) => group.length > 0).flatMap((group, index) => (index > 0 ? [[], ...group] : group));
}

export const lastOf = <T>(items: readonly T[], count: number): T[] => (count > 0 ? items.slice(-count) : []);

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
