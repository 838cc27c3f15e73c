import { widthOf } from "./cells.ts";
import { visibleLine } from "./visible.ts";

/** Lays rows out in columns that are two spaces apart. The lines are safe to print on a terminal. */
export function alignColumns(rows: readonly (readonly string[])[]): string[] {
  const cells = rows.map((row) => row.map(visibleLine));
  const widths = (cells[0] ?? []).map((_, column) => Math.max(...cells.map((row) => widthOf(row[column] ?? ""))));
  const pad = (cell: string, column: number): string => cell + " ".repeat((widths[column] ?? 0) - widthOf(cell));
  return cells.map((row) => row.map(pad).join("  ").trimEnd());
}
