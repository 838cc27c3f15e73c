import Papa from "papaparse";
import type { InputRecord } from "./table.ts";

const QUOTED = '"[^"]*(?:""[^"]*)*"';

export interface ParsedRow extends InputRecord {
  readonly isBroken: boolean;
  /** It is the first row, or follows an empty one. */
  readonly opensBlock: boolean;
}

/** Parses the rows that are not empty, up to `maxRows` of them. */
export function parseRows(given: string, delimiter: string, maxRows = Infinity): ParsedRow[] {
  const text = delimiter === "\t" ? withPlainQuotesEscaped(given) : withQuotesUncovered(given, delimiter);
  const rows: ParsedRow[] = [];
  let [line, nextEnd, opensBlock] = [1, text.indexOf("\n"), true];
  Papa.parse<string[]>(text, {
    delimiter,
    newline: "\n",
    fastMode: false,
    step({ data, errors, meta }, parser) {
      const isEmpty = filledWidth(data) === 0;
      if (!isEmpty) rows.push({ line, cells: data, isBroken: errors.length > 0, opensBlock });
      opensBlock = isEmpty;
      if (rows.length === maxRows) parser.abort();
      for (; nextEnd >= 0 && nextEnd < meta.cursor; nextEnd = text.indexOf("\n", nextEnd + 1)) line++;
    },
  });
  return rows;
}

export const filledWidth = (cells: readonly string[]): number => cells.findLastIndex((cell) => cell.trim() !== "") + 1;

/** If the header was typed with a space after each separator, such spaces are no part of any value. */
export function withoutPadding(text: string, delimiter: string, { line }: ParsedRow): string {
  const typed = text.split("\n", line).at(-1) ?? "";
  const later = typed.replace(new RegExp(QUOTED, "g"), "q").split(delimiter).slice(1);
  if (later.length === 0 || !later.every((cell) => cell.startsWith(" "))) return text;
  return text.replace(new RegExp(`(^|[${delimiter}]) *(${QUOTED})?`, "gm"), "$1$2");
}

/** A space ahead of a quoted value would hide its quotes from the parser. */
function withQuotesUncovered(text: string, delimiter: string): string {
  const inside = `[^${delimiter}\n]`;
  return text.replace(new RegExp(`(?<!${inside}) *(${QUOTED})(?= *(?!${inside}))`, "g"), "$1");
}

/**
 * Most programs that write TSV quote nothing, so a quote that encloses no whole value is a plain character. If there
 * is one, and no value needs its quotes, they all are.
 */
function withPlainQuotesEscaped(text: string): string {
  const opened = new RegExp(`(?<![^\t\n])(?:(${QUOTED}) *(?![^\t\n])|"[^\t\n]*)`, "g");
  let [hasPlain, needsQuotes] = [false, false];
  for (const [, quoted] of text.matchAll(opened)) {
    hasPlain ||= quoted === undefined;
    needsQuotes ||= /[\t\n]/.test(quoted ?? "");
  }
  if (!hasPlain) return text;
  return text.replace(opened, (cell, quoted) => (quoted && needsQuotes ? cell : `"${cell.replaceAll('"', '""')}"`));
}
