// A headless run needs these and no widths. They are apart from cells.ts because string-width is slow to load.
import { characterAt } from "../../contract/shorten.ts";

/** The start of a text in at most `length` code units, cut between characters. */
export function textStart(text: string, length: number): string {
  if (text.length <= length) return text;
  // Whether a character ends at the cut depends on the next code point, which may take two units.
  return text.slice(0, characterAt(text.slice(0, length + 2), length).start);
}

/** The end of a text in at most `length` code units, cut between characters. */
export function textEnd(text: string, length: number): string {
  return text.length <= length ? text : text.slice(characterAt(text, text.length - length - 1).end);
}

/** A text with an ellipsis in place of its middle, if it is longer than `length` code units. */
export function textEnds(text: string, length: number): string {
  const half = Math.floor((length - 1) / 2);
  return text.length <= length ? text : `${textStart(text, half)}…${textEnd(text, half)}`;
}
