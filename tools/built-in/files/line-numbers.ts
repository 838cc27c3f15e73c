// read_file puts a number and a tab ahead of each line, and models sometimes copy those into what they write.
import { withoutBom } from "../../../src/workspace/text.ts";

const NUMBERED_LINE = /^ *(\d{1,9})\t(.*)/gm;
const NUMBERS_ADVICE = "Leave each number and its tab out";

/**
 * Throws if `written` repeats a line of the file behind that line's own number. If its lines only look numbered, as
 * those of a table may, it returns a remark for the result.
 */
export function checkLineNumbers(input: string, written: string, path: string, before: string): string {
  const numbered = new Map(Array.from(written.matchAll(NUMBERED_LINE), ([, number, text]) => [Number(number), text]));
  if (numbered.size === 0) return "";
  let number = 0;
  for (const [line] of withoutBom(before).matchAll(/[^\n]*\n?/g)) {
    const text = line.trimEnd();
    if (text !== numbered.get(++number)?.trimEnd() || text === "") continue;
    throw new Error(
      `${input} holds the line numbers that read_file adds, as at line ${number}, so nothing was written. ${NUMBERS_ADVICE}. To number lines on purpose, use shell.`,
    );
  }
  const isTable = before === "" ? /\.(tsv|tab)$/i.test(path) : before.search(NUMBERED_LINE) >= 0;
  if (isTable) return "";
  return ` ${input} has lines that start with a number and a tab, and they were written that way. If those are read_file's line numbers, remove them.`;
}

/** Says so if a text was not found because it was quoted with its line numbers. */
export function lineNumbersHint(text: string, quoted: string): string | undefined {
  const withoutNumbers = quoted.replace(NUMBERED_LINE, "$2");
  if (withoutNumbers === quoted || !withoutNumbers.trim() || /^\d+\t/.test(text)) return undefined;
  if (!text.includes(withoutNumbers) && !/^( *\d+\t.*(\n|$))+$/.test(quoted.slice(0, 10_000))) return undefined;
  return `It holds the line numbers that read_file adds. ${NUMBERS_ADVICE} of old_text and new_text.`;
}
