import Papa from "papaparse";
import { UsageError } from "../contract/errors.ts";
import { distinct, findColumns, folded, type InputRecord, type Table } from "./table.ts";

/** The header is looked for among this many rows. */
const PREVIEW = 50;

interface Parsed extends InputRecord {
  readonly isBroken: boolean;
}

interface Reading {
  readonly delimiter: string;
  readonly header: Parsed;
  /** Better readings have higher numbers here, the earlier ones counting first. */
  readonly merits: readonly number[];
}

/**
 * Reads CSV or TSV whose line ends are `\n`. The template says which row is the header and what the separator is:
 * they are the pair that gives the columns it names.
 */
export function readDelimited(
  file: string,
  text: string,
  names: readonly string[],
  tell: (text: string) => void,
): Table {
  const delimiters = /\.csv$/i.test(file) ? [",", ";", "\t", "|"] : ["\t", ",", ";", "|"];
  const [best] = delimiters.flatMap((delimiter) => readingsOf(text, delimiter, names)).sort(byMerit);
  if (!best) return { columns: [], used: [], records: [] };
  const { delimiter, header } = best;
  // Typed by hand, with a space after each separator, which also hides the quotes that follow.
  if (header.cells.length > 1 && header.cells.slice(1).every((cell) => cell.startsWith(" "))) {
    const tight = text.replace(new RegExp(`(^|[${delimiter}]) *("[^"]*(?:""[^"]*)*")?`, "gm"), "$1$2");
    if (tight !== text) return readDelimited(file, tight, names, tell);
  }
  const titles = header.cells.map((cell) => cell.trim());
  const used = findColumns(file, titles, names);

  let rows = parse(text, delimiter);
  // Most programs that write TSV quote nothing, so a quote there may be a plain character.
  if (delimiter === "\t" && rows.some(({ isBroken }) => isBroken)) rows = parse(text, delimiter, { fastMode: true });
  if (rows.some(({ line }) => line < header.line))
    tell(`The header of ${file} is on line ${header.line}; what stands above it is left out.`);
  // Files that were joined end to end repeat their header.
  const isHeader = (cells: readonly string[]): boolean =>
    titles.length > 1 && titles.every((title, index) => cells[index]?.trim() === title);
  const records = rows.filter(({ line, cells }) => line > header.line && !isHeader(cells));

  let width = widthOf(titles);
  for (const { line, cells, isBroken } of [header, ...records]) {
    const at = `${file}, line ${line}:`;
    if (isBroken) {
      throw new UsageError(
        `${at} a quoted value does not end where it should. Close it, and double each quote inside it ("").`,
      );
    }
    if (widthOf(cells) > titles.length) {
      throw new UsageError(
        `${at} ${widthOf(cells)} values, but the header on line ${header.line} has ${titles.length}. Put quotes around a value that holds ${JSON.stringify(delimiter)}.`,
      );
    }
    width = Math.max(width, widthOf(cells));
  }
  return { columns: distinct(titles.slice(0, width)), used, records };
}

function readingsOf(text: string, delimiter: string, names: readonly string[]): Reading[] {
  const rows = parse(text, delimiter, { preview: PREVIEW });
  const wanted = names.map(folded);
  return rows.map((header, index) => {
    const titles = new Set(header.cells.map((cell) => folded(cell.replace(/^ +"(.*)"$/, "$1"))));
    const named = wanted.filter((name) => titles.has(name)).length;
    const misfits = rows.slice(index).filter((row) => row.isBroken || widthOf(row.cells) > header.cells.length).length;
    // A title may be a column's name, and so may a value. Neither is several names over rows of the same width.
    const alike = rows.slice(index + 1).filter(({ cells }) => cells.length === header.cells.length).length;
    const headsTable = header.cells.filter((cell) => cell.trim()).length > 1 && alike * 2 >= rows.length - index;
    return { delimiter, header, merits: [named, Number(headsTable), -header.line, -misfits] };
  });
}

function byMerit(a: Reading, b: Reading): number {
  return a.merits.map((merit, index) => (b.merits[index] ?? 0) - merit).find(Boolean) ?? 0;
}

/** The rows that are not empty. */
function parse(text: string, delimiter: string, options: { preview?: number; fastMode?: boolean } = {}): Parsed[] {
  const rows: Parsed[] = [];
  let [line, nextEnd] = [1, text.indexOf("\n")];
  Papa.parse<string[]>(text, {
    delimiter,
    newline: "\n",
    fastMode: options.fastMode ?? false,
    step({ data, errors, meta }, parser) {
      if (widthOf(data) > 0) rows.push({ line, cells: data, isBroken: errors.length > 0 });
      if (rows.length === options.preview) parser.abort();
      for (; nextEnd >= 0 && nextEnd < meta.cursor; nextEnd = text.indexOf("\n", nextEnd + 1)) line++;
    },
  });
  return rows;
}

const widthOf = (cells: readonly string[]): number => cells.findLastIndex((cell) => cell.trim() !== "") + 1;
