import { UsageError } from "../../contract/errors.ts";

/** An input file of any format. */
export interface Table {
  /** The column names, which are unique and not empty. */
  readonly columns: readonly string[];
  /** For each name in the template, the index of its column. */
  readonly used: readonly number[];
  readonly records: readonly InputRecord[];
}

export interface InputRecord {
  /** The line on which the record starts. */
  readonly line: number;
  /** The values, by column. Missing values at the end count as empty. */
  readonly cells: readonly string[];
  /** The object as it was written, if the input is JSON. */
  readonly json?: string;
}

/** Normalises a name for comparison, ignoring letter case, spacing and the two Unicode forms of Hangul. */
export const folded = (name: string): string => name.normalize("NFC").trim().replace(/\s+/g, " ").toLowerCase();

/** Whether a cell is a number, a date or a time. */
export const isNumeric = (cell: string): boolean => /^[-+]?\d[\d.,:/ -]*$/.test(cell.trim());

export function findColumns(file: string, header: readonly string[], names: readonly string[]): number[] {
  const indexes = (isIt: (column: string) => boolean): number[] =>
    header.flatMap((column, index) => (isIt(column) ? index : []));
  return names.map((name) => {
    const exact = indexes((column) => column === name);
    const [index, other] = exact.length > 0 ? exact : indexes((column) => folded(column) === folded(name));
    if (index !== undefined && other === undefined) return index;
    if (index !== undefined && other !== undefined)
      throw new UsageError(`{${name}} is both column ${index + 1} and column ${other + 1} of ${file}. Rename one.`);
    const known = header.filter(Boolean).map((column) => `{${column.slice(0, 60)}}`);
    const unnamed = header.findLastIndex((column, index) => !column && index > 0);
    const hint = unnamed < 0 ? "" : ` Column ${unnamed + 1} has no name; name it in the header to use it.`;
    throw new UsageError(
      `${file} has no column {${name}}. It has ${known.slice(0, 30).join(", ") || "none"}${known.length > 30 ? ", …" : ""}.${hint} For the braces themselves, write {{${name}}}.`,
    );
  });
}

/** Makes names unique. A repeated name gets a suffix such as `_2`, and an empty one is named for its position. */
export function uniqueNames(names: readonly string[]): string[] {
  const [given, taken] = [new Set(names), new Set<string>()];
  return names.map((name, index) => {
    const base = name || `column_${index + 1}`;
    let free = base;
    for (let count = 2; taken.has(free) || (free !== name && given.has(free)); count++) free = `${base}_${count}`;
    taken.add(free);
    return free;
  });
}
