// Spreadsheets often have a header of two rows: groups above their parts, or names above their units. In CSV, a
// merged cell keeps its text in its first position and leaves the others empty.

import { UsageError } from "../../contract/errors.ts";
import { filledWidth, type ParsedRow } from "./delimited-rows.ts";
import { folded, isNumeric } from "./table.ts";

/** The rows below a header that are looked at to tell which columns hold numbers. */
const SAMPLE_ROWS = 50;
const MISSING_VALUE = /^(n\/?a|nan|null|none|unknown|tbd|없음|[-–?]*)$/;

export interface TableHeader extends ParsedRow {
  /** The line of its last row. The table's rows start after it. */
  readonly lastLine: number;
}

/**
 * Joins the row that has the template's names with the row above or below it, if the two are one header. Throws if the
 * second row could as well be values that the template would use.
 */
export function completeHeader(
  file: string,
  found: ParsedRow,
  rows: readonly ParsedRow[],
  names: readonly string[],
): TableHeader {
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
