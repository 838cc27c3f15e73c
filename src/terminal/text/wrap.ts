import { graphemes, type Line, linesOf, lineWidth, type Span, spaces, widthOf } from "./line.ts";

/** Breaks prose between words. A word that is wider than the line is broken where it must be. */
export function wrapWords(line: Line, width: number): Line[] {
  if (lineWidth(line) <= width) return [line];
  const rows: Line[] = [];
  let row: Line = [];
  let used = 0;
  for (const { gap, word } of wordsOf(line)) {
    const needed = lineWidth(gap) + lineWidth(word);
    if (used + needed <= width) {
      row = [...row, ...gap, ...word];
      used += needed;
      continue;
    }
    const fitsAlone = lineWidth(word) <= width;
    if (fitsAlone && used > 0) rows.push(row);
    const pieces = fitsAlone ? [word] : wrapCells([...row, ...gap, ...word], width);
    row = pieces.pop() ?? [];
    for (const piece of pieces) rows.push(piece);
    used = lineWidth(row);
  }
  return [...rows, row];
}

/** Breaks at the edge and keeps every character, as commands and diffs need. */
export function wrapCells(line: Line, width: number): Line[] {
  if (lineWidth(line) <= width) return [line];
  const rows: Line[] = [];
  let row: Span[] = [];
  let used = 0;
  for (const { text, styles } of line) {
    let taken = "";
    // Each character of ASCII takes one cell, so a long text of it is cut without being measured.
    const isAscii = width > 0 && /^[ -~]*$/.test(text);
    for (const grapheme of isAscii ? cutEvery(text, width, width - used) : graphemes(text)) {
      const cells = widthOf(grapheme);
      if (used > 0 && used + cells > width) {
        rows.push([...row, { text: taken, styles }]);
        [row, taken, used] = [[], "", 0];
      }
      taken += grapheme;
      used += cells;
    }
    row.push({ text: taken, styles });
  }
  return [...rows, row];
}

function* cutEvery(text: string, length: number, firstLength: number): Generator<string> {
  for (
    let [start, end] = [0, firstLength > 0 ? firstLength : length];
    start < text.length;
    [start, end] = [end, end + length]
  )
    yield text.slice(start, end);
}

/** Puts `first` before the first line and `rest` before the others. */
export function indent(lines: readonly Line[], first: Line, rest: Line = [spaces(lineWidth(first))]): Line[] {
  return lines.map((line, index) => [...(index === 0 ? first : rest), ...line]);
}

/** Wraps text after a marker, and indents the later lines to match. */
export function hang(marker: Span, lines: readonly Line[], width: number): Line[] {
  const room = width - widthOf(marker.text);
  const wrapped = lines.flatMap((line) => wrapWords(line, room));
  return indent(wrapped, [marker]);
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

/** Lays out an answer. Callers pass one in, because the Markdown parser is loaded after the first frame. */
export type TextRenderer = (text: string, width: number) => Line[];

export const plainTextLines: TextRenderer = (text, width) =>
  linesOf(text.trimEnd()).flatMap((line) => wrapWords(line, width));
