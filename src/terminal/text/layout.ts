// Fits lines to a width, by cutting or wrapping them, and arranges them.

import {
  dim,
  graphemes,
  type Line,
  lengthOf,
  linesOf,
  lineWidth,
  plain,
  type Span,
  type Style,
  spaces,
  span,
  widthOf,
} from "./line.ts";

/** Separates the items of a summary line. */
const DOT = dim(" · ");
/** The margins of text that is not ours: a solid one for a new line, and a dashed one for the rest of a line. */
export const BAR = dim("│ ");
export const DASHED_BAR = dim("┆ ");

/** Breaks a line between characters, and reads only as far as its rows are taken. The first row has `room` cells. */
export function* cutRows(line: Line, width: number, { room = width, measure = widthOf } = {}): Generator<Line> {
  let row: Span[] = [];
  for (const { text, styles } of line) {
    let taken = "";
    // Each character of ASCII takes one cell, so a long text of it is cut without being measured.
    const isAscii = width > 0 && /^[ -~]+$/.test(text);
    for (const piece of isAscii ? cutEvery(text, width, room > 0 ? room : width) : graphemes(text)) {
      const cells = measure(piece);
      if (cells > room && room < width) {
        yield [...row, { text: taken, styles }];
        [row, taken, room] = [[], "", width];
      }
      taken += piece;
      room -= cells;
    }
    row.push({ text: taken, styles });
  }
  yield row;
}

function* cutEvery(text: string, length: number, firstLength: number): Generator<string> {
  yield text.slice(0, firstLength);
  for (let start = firstLength; start < text.length; start += length) yield text.slice(start, start + length);
}

/** The longest start of a line that fits in `room` cells. */
function startWithin(line: Line, room: number): Line {
  const [start = []] = cutRows(line, Infinity, { room });
  return start;
}

/** Cuts a line that is too wide, and marks the cut. */
export function clip(line: Line, width: number): Line {
  // Most lines fit, and are measured faster whole. A very long one is read only as far as the cut.
  if (line.every(({ text }) => text.length <= width) && lineWidth(line) <= width) return line;
  if (lengthOf(startWithin(line, width)) === lengthOf(line)) return line;
  const start = startWithin(line, width - 1);
  return width > 0 ? [...start, { text: "…", styles: start.at(-1)?.styles ?? [] }] : [];
}

/** Cuts the middle out of a span that is too wide, because a path or a command often differs from others at its end. */
export function clipMiddle({ text, styles }: Span, width: number): Span {
  if (widthOf(text) <= width) return { text, styles };
  const start = plain(startWithin([{ text, styles }], Math.floor(width * 0.4)));
  const backwards = Array.from(graphemes(text), (character) => ({ text: character, styles })).reverse();
  const end = plain(startWithin(backwards, width - widthOf(start) - 1).toReversed());
  return { text: width > 0 ? `${start}…${end}` : "", styles };
}

/** Makes a line exactly `width` cells wide. */
export function fit(line: Line, width: number, align: "left" | "right" | "center" = "left"): Line {
  const clipped = clip(line, width);
  const room = width - lineWidth(clipped);
  const before = { left: 0, center: Math.floor(room / 2), right: room }[align];
  return [spaces(before), ...clipped, spaces(room - before)];
}

/** Breaks at the edge and keeps every character, as commands and diffs need. */
export function wrapCells(line: Line, width: number): Line[] {
  return lineWidth(line) <= width ? [line] : [...cutRows(line, width)];
}

/** Breaks prose between words. A word that is wider than the line is broken where it must be. */
export function wrapWords(line: Line, width: number): Line[] {
  if (lineWidth(line) <= width) return [line];
  const rows: Line[] = [];
  let row: Line = [];
  let used = 0;
  for (const { gap, word } of wordsOf(line)) {
    const joined = [...row, ...gap, ...word];
    used += lineWidth(gap) + lineWidth(word);
    if (used <= width) row = joined;
    else {
      const fitsAlone = lineWidth(word) <= width;
      if (fitsAlone && lineWidth(row) > 0) rows.push(row);
      const pieces = fitsAlone ? [word] : wrapCells(joined, width);
      row = pieces.pop() ?? [];
      for (const piece of pieces) rows.push(piece);
      used = lineWidth(row);
    }
  }
  return [...rows, row];
}

/** A word may run across styles, as a bold name with its particle does. */
function* wordsOf(line: Line): Generator<{ gap: Span[]; word: Span[] }> {
  let gap: Span[] = [];
  let word: Span[] = [];
  for (const { text, styles } of line) {
    for (const [piece] of text.matchAll(/ +|[^ ]+/g)) {
      const isGap = piece.startsWith(" ");
      if (isGap && word.length > 0) {
        yield { gap, word };
        [gap, word] = [[], []];
      }
      (isGap ? gap : word).push({ text: piece, styles });
    }
  }
  if (word.length > 0) yield { gap, word };
}

/** A text of any number of lines, each of them broken between words. */
export function prose(text: string, width: number, ...styles: Style[]): Line[] {
  return linesOf(text, ...styles).flatMap((line) => wrapWords(line, width));
}

export const plainTextLines = (text: string, width: number): Line[] => prose(text.trimEnd(), width);

/** Puts `first` before the first line and `rest` before the others. */
export function indent(lines: readonly Line[], first: Line, rest: Line = [spaces(lineWidth(first))]): Line[] {
  return lines.map((line, index) => [...(index === 0 ? first : rest), ...line]);
}

/** Puts a bar before each line. */
export const quoted = (lines: readonly Line[], bar = BAR): Line[] => indent(lines, [bar], [bar]);

/** Wraps text after a marker, and indents the later lines to match. */
export function hang(marker: Span, lines: readonly Line[], width: number): Line[] {
  const wrapped = lines.flatMap((line) => wrapWords(line, width - widthOf(marker.text)));
  return indent(wrapped, [marker]);
}

/** Sets the items that have any text side by side, in one line. */
export const dotted = (...items: Line[]): Line =>
  items.filter((item) => lineWidth(item) > 0).flatMap((item, index) => (index > 0 ? [DOT, ...item] : item));

/** Sets items side by side, and starts a new line rather than split one. */
export function pack(items: readonly Line[], width: number, separator = DOT): Line[] {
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
