// Reads CSV and TSV as people save them: the table, then the parser, then the search for the header.
import Papa from "papaparse";
import { UsageError } from "../../contract/errors.ts";
import type { Warn } from "../../contract/event.ts";
import { formatCount } from "../../terminal/text/format.ts";
import { findColumns, folded, type InputRecord, isNumeric, type Table, uniqueNames } from "./table.ts";

const TOTAL = /^((grand |sub)?totals?|sum|합 ?계|총 ?계|총합|소 ?계):?$/;

/** Reads CSV or TSV whose line ends are `\n`. Files that were joined end to end may repeat their header and BOM. */
export function readDelimited(file: string, given: string, names: readonly string[], notify: Warn): Table {
  const joined = given.includes("\n\ufeff") ? given.split("\n") : [];
  const text = given.replaceAll("\n\ufeff", "\n");
  const found = findHeader(file, text, names);
  if (!found) return { columns: [], used: [], records: [] };
  const { delimiter } = found;
  const rows = parseRows(withoutPadding(text, delimiter, found.header), delimiter);
  const header = completeHeader(file, found.header, rows, names);
  const body = rows.filter(({ line }) => line > header.lastLine);
  const width = tableWidth(header, body);
  const titles = header.cells.slice(0, width).map((cell) => cell.trim());
  const used = findColumns(file, titles, names);
  if (header.lastLine > header.line)
    notify(`Lines ${header.line} and ${header.lastLine} of ${file} are read as its header.`);
  if (rows.some(({ line }) => line < header.line))
    notify(`The header of ${file} is on line ${header.line}; what stands above it is left out.`);

  const own = titles.slice(0, filledWidth(titles)).map(folded);
  const fileStarts = new Set(joined.flatMap((it, at) => (it[0] === "\ufeff" ? at + 1 : [])));
  const records: InputRecord[] = [];
  /** Maps each column to its position under a repeated header that has another order. */
  let order: number[] | undefined;
  const wanted = names.map(folded);
  for (const row of [header, ...body]) {
    const { line, cells } = row;
    const refuse = (cause: string): UsageError => new UsageError(`${file}, line ${line}: ${cause}`);
    const seen = cells.slice(0, filledWidth(cells)).map(folded);
    const hasNames = wanted.every((name) => seen.includes(name));
    const isHeader = hasNames && seen.toSorted().join("\n") === own.toSorted().join("\n");
    if (!isHeader && hasNames && sharesTitles(seen, own))
      throw refuse(`a header with other columns than the one on line ${header.line}. Give each table its own file.`);
    const fault = faultOf(row, header, width, delimiter);
    if (fault) throw refuse(fault);

    if (isHeader && (own.length > 1 || records.length === 0 || fileStarts.has(line))) {
      order = seen.every((title, at) => title === own[at]) ? undefined : own.map((title) => seen.indexOf(title));
      if (order && new Set(order).size < order.length)
        throw refuse("the header comes again in another order, and two of its columns have one name. Rename one.");
      if (own.length === 1 && line > header.line)
        notify(`Line ${line} of ${file} repeats the header, and is left out.`);
    } else if (isHeader && cells[0]?.trim() === titles[0]) {
      throw refuse(
        `${JSON.stringify(titles[0])} could be the header again or a value. Delete the line, or rename the column on line ${header.line}.`,
      );
    } else {
      const ordered = order ? [...order.map((at) => cells[at] ?? ""), ...cells.slice(order.length)] : cells;
      if (isTotal(ordered, used))
        notify(`Line ${line} of ${file} is a total with no value for the template, and is left out.`);
      else records.push({ line, cells: ordered });
    }
  }
  return { columns: uniqueNames(titles), used, records };
}

/**
 * The number of columns, counting those at the end that have values and no name. A spreadsheet writes a cell for such
 * a column in every row. If the rows differ, or a value starts with a space, a separator was more likely typed in text.
 */
function tableWidth(header: ParsedRow, body: readonly ParsedRow[]): number {
  const named = filledWidth(header.cells);
  const isRegular = body.every(
    ({ cells }) => cells.length === header.cells.length && !/^ +\S/.test(cells[named] ?? ""),
  );
  return isRegular ? body.reduce((width, { cells }) => Math.max(width, filledWidth(cells)), named) : named;
}

function isTotal(cells: readonly string[], used: readonly number[]): boolean {
  if (used.some((column) => cells[column]?.trim())) return false;
  const [label = "", ...rest] = cells.map(folded).filter(Boolean);
  return TOTAL.test(label) && rest.every(isNumeric);
}

function faultOf({ cells, isBroken }: ParsedRow, header: Header, width: number, delimiter: string): string | undefined {
  if (isBroken) return 'a quoted value does not end where it should. Close it, and double each quote inside it ("").';
  if (filledWidth(cells) > width)
    return `${filledWidth(cells)} values, but the header on line ${header.line} has ${width}. Put quotes around a value that holds ${JSON.stringify(delimiter)}, or name the further column.`;
  if (delimiter !== "\t" || !cells.some((cell) => cell.includes("\t"))) return undefined;
  // These are the lines that the file would have if the quotes were plain characters.
  const lines = cells.join("\t").split("\n");
  const widths = lines.map((line) => filledWidth(line.split("\t"))).filter(Boolean);
  const wouldFit = widths.every((it) => it <= width) && widths.filter((it) => it > 1).length * 2 > widths.length;
  return wouldFit
    ? `a quote opens here and closes ${lines.length > 1 ? `${formatCount(lines.length - 1, "line")} further on` : "after a tab"}, so this could be one value or several. Save the table as CSV, or write a value with a plain quote as "5"" screen".`
    : undefined;
}

const QUOTED = '"[^"]*(?:""[^"]*)*"';

interface ParsedRow extends InputRecord {
  readonly isBroken: boolean;
  /** It is the first row, or follows an empty one. */
  readonly opensBlock: boolean;
}

/** `lastLine` is the line of its last row. The table's rows start after it. */
type Header = ParsedRow & { readonly lastLine: number };

/** Parses the rows that are not empty, up to `maxRows` of them. */
function parseRows(given: string, delimiter: string, maxRows = Infinity): ParsedRow[] {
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

const filledWidth = (cells: readonly string[]): number => cells.findLastIndex((cell) => cell.trim() !== "") + 1;

/** If the header was typed with a space after each separator, such spaces are no part of any value. */
function withoutPadding(text: string, delimiter: string, { line }: ParsedRow): string {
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

/** The header must be among this many rows at the top of the file. */
const PREVIEW = 50;

/** A candidate for the header: one row, as it is split by one separator. */
interface Candidate {
  readonly delimiter: string;
  readonly header: ParsedRow;
  readonly titles: readonly string[];
  /** How many of the template's names it has, and how many of those it spells as the template does. */
  readonly named: number;
  readonly exact: number;
  readonly filled: number;
  /** This is `filled` if the row has several names and most later rows have its width. Otherwise it is 0. */
  readonly breadth: number;
  readonly misfits: number;
}

/** Finds the header row and the separator, by choosing the pair that gives the columns that the template names. */
function findHeader(file: string, text: string, names: readonly string[]): Candidate | undefined {
  const delimiters = /\.csv$/i.test(file) ? [",", ";", "\t", "|"] : ["\t", ",", ";", "|"];
  const all = delimiters.flatMap((delimiter) => candidatesIn(text, delimiter, names));
  const [best] = all.toSorted(bestFirst);
  // When no name matches, the error should list the table's first row, and not a fuller row of values.
  if (best?.named === 0) return all.find((it) => it.delimiter === best.delimiter && it.breadth > 0) ?? best;
  if (!best || best.named < names.length) return best;
  const candidates = all.filter(({ delimiter, named }) => delimiter === best.delimiter && named === best.named);
  // If several files were joined, the first file's header is used, even if later ones spell or extend it otherwise.
  const first = candidates.find(({ titles }) => sharesTitles(titles, best.titles)) ?? best;
  const rival = candidates.find((it) => isWiderAbove(it, first) || isRival(it, first, names));
  if (!rival) return first;
  const [upper, lower] = [first.header.line, rival.header.line].sort((a, b) => a - b);
  throw new UsageError(
    `${file}: both line ${upper} and line ${lower} could be the header, since each has {${names[0]}}. Delete what stands above the header, or give the column a name that no other cell has.`,
  );
}

/** Whether a row has at least two of the titles, which values would hardly do by chance. Both lists are folded. */
function sharesTitles(cells: readonly string[], titles: readonly string[]): boolean {
  const known = new Set(titles);
  return new Set(cells.filter((cell) => cell && known.has(cell))).size > 1;
}

function candidatesIn(text: string, delimiter: string, names: readonly string[]): Candidate[] {
  const rows = parseRows(text, delimiter, PREVIEW);
  return rows.map((header, index) => {
    const { cells } = header;
    const titles = cells.map(folded);
    const alike = rows.slice(index + 1).filter((row) => row.cells.length === cells.length).length;
    // A column of row numbers often has no name.
    const filled = titles.filter((title, column) => title || column === 0).length;
    return {
      delimiter,
      header,
      titles,
      named: names.filter((name) => titles.includes(folded(name))).length,
      exact: names.filter((name) => cells.some((cell) => cell.trim().normalize() === name.normalize())).length,
      filled,
      breadth: filled > 1 && alike * 2 >= rows.length - index ? filled : 0,
      misfits: rows.slice(index).filter((row) => row.isBroken || filledWidth(row.cells) > cells.length).length,
    };
  });
}

function bestFirst(a: Candidate, b: Candidate): number {
  // Exact spelling counts only on the first row of a block. Further down it would let a value beat the header.
  const spelling = ({ header, exact }: Candidate): number => (header.opensBlock ? exact : 0);
  return (
    b.named - a.named ||
    b.breadth - a.breadth ||
    (a.titles.join() === b.titles.join() ? 0 : spelling(b) - spelling(a)) ||
    a.header.line - b.header.line ||
    a.misfits - b.misfits
  );
}

/** Whether a later row is an equally good header, and is neither a repeat of the best one nor clearly values. */
function isRival(other: Candidate, best: Candidate, names: readonly string[]): boolean {
  const { header, titles, breadth, exact } = other;
  if (header.line <= best.header.line || breadth === 0 || breadth < best.breadth) return false;
  if (sharesTitles(titles, best.titles)) return false;
  const isInPlace = names.map(folded).every((name) => titles[best.titles.indexOf(name)] === name);
  const hasNumber = titles.some(isNumeric);
  return header.opensBlock || !(hasNumber || (isInPlace && exact < best.exact));
}

/** Whether a wider row above could be the real header. It scores low if its rows omit their last columns. */
function isWiderAbove({ header, filled, exact, misfits }: Candidate, best: Candidate): boolean {
  return (
    header.line < best.header.line &&
    !best.header.opensBlock &&
    filled > best.filled &&
    exact >= best.exact &&
    misfits === 0
  );
}

// Spreadsheets often have a header of two rows: groups above their parts, or names above their units. In CSV, a
// merged cell keeps its text in its first position and leaves the others empty.

/** The rows below a header that are looked at to tell which columns hold numbers. */
const SAMPLE_ROWS = 50;
const MISSING_VALUE = /^(n\/?a|nan|null|none|unknown|tbd|없음|[-–?]*)$/;

/**
 * Joins the row that has the template's names with the row above or below it, if the two are one header. Throws if the
 * second row could as well be values that the template would use.
 */
function completeHeader(file: string, found: ParsedRow, rows: readonly ParsedRow[], names: readonly string[]): Header {
  const index = rows.findIndex(({ line }) => line === found.line);
  const wanted = names.map(folded);
  const [above, below] = [rows[index - 1], rows[index + 1]];
  const ambiguous = (upper: ParsedRow, lower: ParsedRow): UsageError =>
    new UsageError(
      `${file}: lines ${upper.line} and ${lower.line} look like a header of two rows, so it is unclear what the template means. Make them one row, with one name for each column.`,
    );

  for (const [upper, lower] of [
    [above, found],
    [found, below],
  ]) {
    if (!upper || !lower || lower.opensBlock || !hasMergedCells(upper, lower)) continue;
    const cells = Array.from({ length: Math.max(upper.cells.length, lower.cells.length) }, (_, column) =>
      cellAt(lower, column) ? (lower.cells[column] ?? "") : (upper.cells[column] ?? ""),
    );
    const [joined, groups] = [cells.map(folded), upper.cells.map(folded)];
    if (wanted.some((name) => groups.includes(name) && !joined.includes(name))) throw ambiguous(upper, lower);
    return { ...upper, cells, lastLine: lower.line };
  }

  const own = { ...found, lastLine: found.line };
  if (!below || below.cells.some(isNumeric)) return own;
  const labels = labelsOverNumbers(below, rows.slice(index + 2, index + 2 + SAMPLE_ROWS));
  const titles = found.cells.map(folded);
  if (labels === 0 || !wanted.every((name) => titles.includes(name))) return own;
  const hasValues = wanted.some((name) => ![name, ""].includes(cellAt(below, titles.indexOf(name))));
  if (!hasValues) return { ...found, lastLine: below.line };
  if (labels > 1) throw ambiguous(found, below);
  return own;
}

const cellAt = ({ cells }: ParsedRow, column: number): string => folded(cells[column] ?? "");

/** Whether each name in the upper row either spans both rows, or spans several columns that the lower row names. */
function hasMergedCells(upper: ParsedRow, lower: ParsedRow): boolean {
  if (lower.cells.some(isNumeric) || upper.isBroken || lower.isBroken) return false;
  const width = Math.max(filledWidth(upper.cells), filledWidth(lower.cells));
  const kinds = Array.from({ length: width }, (_, column) => {
    const [top, bottom] = [cellAt(upper, column), cellAt(lower, column)];
    if (top && (!bottom || bottom === top)) return "tall";
    const isGrouped = top ? column + 1 < width && !cellAt(upper, column + 1) : column > 0;
    return bottom && isGrouped ? "grouped" : "other";
  });
  // A title has one cell, and is not part of the header below it.
  const isTitle = upper.cells.filter((cell) => cell.trim()).length < 2;
  return !isTitle && kinds.includes("tall") && kinds.includes("grouped") && !kinds.includes("other");
}

/** Counts the columns that have words in this row and numbers in all of the later rows. */
function labelsOverNumbers(row: ParsedRow, later: readonly ParsedRow[]): number {
  return row.cells.filter((cell, column) => {
    const values = later.map((it) => cellAt(it, column)).filter((value) => !MISSING_VALUE.test(value));
    return !MISSING_VALUE.test(folded(cell)) && values.length > 1 && values.every(isNumeric);
  }).length;
}
