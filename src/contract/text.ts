/** Keeps the start and end of a text, in about `limit` characters. `rest` tells the reader how to get the middle. */
export function keepEnds(text: string, limit: number, rest: string): string {
  if (text.length <= limit) return text;
  const full = `\n[… cut here; ${rest} …]\n`;
  const note = full.length <= limit ? full : "[… cut …]";
  const half = Math.max(0, Math.floor((limit - note.length) / 2));
  return `${text.slice(0, characterAt(text, half).start)}${note}${text.slice(characterAt(text, text.length - half - 1).end)}`;
}

/** Finds the highest cap on each length that keeps their sum within the budget, so only the longest texts are cut. */
export function fairShare(lengths: readonly number[], budget: number): number {
  let left = budget;
  for (const [index, length] of lengths.toSorted((a, b) => a - b).entries()) {
    const share = Math.floor(left / (lengths.length - index));
    if (length > share) return share;
    left -= length;
  }
  return Infinity;
}

/** Keeps the start of a text, and ends it with an ellipsis if it was cut. */
export function keepStart(text: string, limit: number): string {
  return text.length > limit ? `${text.slice(0, characterAt(text, limit - 1).start)}…` : text;
}

export const oneLine = (text: string): string => text.replace(/\s+/g, " ").trim();

/** A text in the form in which names are compared. A keyboard types composed Hangul, but macOS may store it decomposed. */
export const foldCase = (text: string): string => text.normalize("NFC").toLowerCase();

/** Keeps the first `limit` items of a list, and adds one that counts the rest. */
export const keepFirst = (items: readonly string[], limit: number): string[] =>
  items.length > limit ? [...items.slice(0, limit), `and ${items.length - limit} more`] : [...items];

/** The same in one line, as in "a, b and 3 more". */
export function namesWithin(names: readonly string[], limit: number): string {
  const kept = keepFirst(names, limit);
  return [kept.slice(0, limit).join(", "), ...kept.slice(limit)].join(" ");
}

/** Only this much text around an offset is segmented, since a text may be very long. No emoji is longer. */
const WINDOW = 64;
let segmenter: Intl.Segmenter | undefined;

/** The bounds of the character, as a reader sees it, that covers an offset. Cutting there splits no emoji or syllable. */
export function characterAt(text: string, offset: number): { start: number; end: number } {
  // These letters never join their neighbours, and the segmenter takes several milliseconds to load.
  if (!/[^\n -~가-힣]/.test(text.slice(Math.max(0, offset - 1), offset + 2))) return { start: offset, end: offset + 1 };
  // A flag is a pair of letters, so the window has to start where their run does.
  let from = Math.max(0, offset - WINDOW);
  while (from > 0 && /[\udc00-\udfff]|\ud83c/.test(text.charAt(from))) from--;
  segmenter ??= new Intl.Segmenter();
  const found = segmenter.segment(text.slice(from, offset + WINDOW)).containing(offset - from);
  return found
    ? { start: from + found.index, end: from + found.index + found.segment.length }
    : { start: offset, end: offset };
}

/** A text as one word of a shell command, whatever it contains. */
export const shellQuoted = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;

/** Counts the fewest edits that turn one word into another. Swapping two neighbouring letters counts as one. */
export function editDistance(a: string, b: string): number {
  const rows = [Array.from({ length: b.length + 1 }, (_, index) => index)];
  const at = (row: number, column: number): number => rows[row]?.[column] ?? Infinity;
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    rows.push(row);
    for (let j = 1; j <= b.length; j++) {
      const swapped = a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1] ? at(i - 2, j - 2) + 1 : Infinity;
      row.push(Math.min(at(i - 1, j) + 1, at(i, j - 1) + 1, at(i - 1, j - 1) + Number(a[i - 1] !== b[j - 1]), swapped));
    }
  }
  return at(a.length, b.length);
}
