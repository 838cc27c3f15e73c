/** The head and tail of a text in about `limit` characters. `rest` says how to get what lies between. */
export function keepEnds(text: string, limit: number, rest: string): string {
  if (text.length <= limit) return text;
  const full = `\n[… cut here; ${rest} …]\n`;
  const note = full.length <= limit ? full : "[… cut …]";
  const half = Math.max(0, Math.floor((limit - note.length) / 2));
  return `${text.slice(0, characterAt(text, half).start)}${note}${text.slice(characterAt(text, text.length - half - 1).end)}`;
}

/** The highest cap under which these lengths sum to the budget at most: short texts stay whole, long ones share. */
export function fairShare(lengths: readonly number[], budget: number): number {
  let left = budget;
  for (const [index, length] of lengths.toSorted((a, b) => a - b).entries()) {
    const share = Math.floor(left / (lengths.length - index));
    if (length > share) return share;
    left -= length;
  }
  return Infinity;
}

/** The start of a text, for a line that people read. */
export function keepStart(text: string, limit: number): string {
  return text.length > limit ? `${text.slice(0, characterAt(text, limit - 1).start)}…` : text;
}

/** More than the longest emoji. Only this much is segmented, since a text may be very long. */
const WINDOW = 64;
let segmenter: Intl.Segmenter | undefined;

/** The bounds of the character, as a reader sees it, that covers an offset. Cutting there splits no emoji or syllable. */
export function characterAt(text: string, offset: number): { start: number; end: number } {
  if (!/[^\n -~]/.test(text.slice(Math.max(0, offset - 1), offset + 2))) return { start: offset, end: offset + 1 };
  // A flag is a pair of letters, so the window has to start where their run does.
  let from = Math.max(0, offset - WINDOW);
  while (from > 0 && /[\udc00-\udfff]|\ud83c/.test(text.charAt(from))) from--;
  segmenter ??= new Intl.Segmenter();
  const found = segmenter.segment(text.slice(from, offset + WINDOW)).containing(offset - from);
  return found
    ? { start: from + found.index, end: from + found.index + found.segment.length }
    : { start: offset, end: offset };
}
