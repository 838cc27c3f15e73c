// Makes untrusted text safe and short. A headless run needs this and no widths, which are slow to load.

import { characterAt } from "../../contract/text.ts";

// Control characters but for line feed and tab, and the characters that reorder text or hide in it.
// The two joiners and the selectors of emoji style are left alone, since emoji and several scripts need them.
const HIDDEN = /(?!\n|\t|\u200c|\u200d|\ufe0e|\ufe0f)[\p{Cc}\p{Default_Ignorable_Code_Point}\u2028\u2029]/gu;

/** Makes untrusted text safe for a terminal: whatever could move the cursor or mislead the eye is spelled out. */
export function visible(text: string): string {
  return text.replace(HIDDEN, (character) => {
    if (character === "\r") return "\\r";
    const code = character.codePointAt(0) ?? 0;
    return code < 0x100 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u{${code.toString(16)}}`;
  });
}

/** Like `visible`, but keeps the text on one line. */
export function visibleLine(text: string): string {
  return visible(text).replaceAll("\n", "\\n").replaceAll("\t", " ");
}

/** The lines of a report as one text that is safe for a terminal. A line that is `false` is left out. */
export const visibleLines = (lines: readonly (string | false)[]): string =>
  lines.flatMap((line) => (line === false ? [] : visibleLine(line))).join("\n");

/** Like `visible`, for a whole text that is quoted. It loses its Windows line ends and its last blank lines. */
export const visibleBlock = (text: string): string => visible(text.replaceAll("\r\n", "\n").trimEnd());

/** A dumb terminal understands no escape sequences. */
export const isDumb = (): boolean => process.env.TERM === "dumb";

/** Text for one row is cut to this length before it is searched or measured. No row can show more. */
const MAX_ROW_LENGTH = 400;

/** The start of a text in at most `length` code units, cut between characters. */
export function textStart(text: string, length = MAX_ROW_LENGTH): string {
  if (text.length <= length) return text;
  // Whether a character ends at the cut depends on the next code point, which may take two units.
  return text.slice(0, characterAt(text.slice(0, length + 2), length).start);
}

/** The end of a text in at most `length` code units, cut between characters. */
export function textEnd(text: string, length: number): string {
  return text.length <= length ? text : text.slice(characterAt(text, text.length - length - 1).end);
}

/** A text with an ellipsis in place of its middle, if it is longer than `length` code units. */
export function textEnds(text: string, length = MAX_ROW_LENGTH): string {
  const half = Math.floor((length - 1) / 2);
  return text.length <= length ? text : `${textStart(text, half)}…${textEnd(text, half)}`;
}

/** The last line of a result that holds anything, which is where a command or a program says how it ended. */
export const finalLine = (text: string): string => text.trimEnd().split("\n").at(-1) ?? "";
