import { type Line, linesOf } from "./line.ts";
import { wrapWords } from "./wrap.ts";

/** Lays out an answer. Callers pass one in, because the Markdown parser is loaded after the first frame. */
export type TextRenderer = (text: string, width: number) => Line[];

export const plainTextLines: TextRenderer = (text, width) =>
  linesOf(text.trimEnd()).flatMap((line) => wrapWords(line, width));
