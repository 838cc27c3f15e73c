import { type Line, linesOf } from "./line.ts";
import { wrapWords } from "./wrap.ts";

/** Lays out an answer. Callers pass one in, because the Markdown parser is loaded after the first frame. */
export type Prose = (text: string, width: number) => Line[];

export const plainProse: Prose = (text, width) => linesOf(text.trimEnd()).flatMap((line) => wrapWords(line, width));
