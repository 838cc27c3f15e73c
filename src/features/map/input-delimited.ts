import { UsageError } from "../../contract/errors.ts";
import type { Warn } from "../../contract/event.ts";
import { formatCount } from "../../terminal/text/format.ts";
import {
  completeHeader,
  filledWidth,
  findHeader,
  type ParsedRow,
  parseRows,
  sharesTitles,
  withoutPadding,
} from "./delimited-header.ts";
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

function faultOf(
  { cells, isBroken }: ParsedRow,
  header: ParsedRow,
  width: number,
  delimiter: string,
): string | undefined {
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
