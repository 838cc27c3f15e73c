import { maxOf } from "../../contract/collections.ts";
import { fit } from "./layout.ts";
import { dim, type Line, lineWidth, widthOf } from "./line.ts";
import { visibleLine } from "./visible.ts";

/** Lays rows out in columns that are two spaces apart. The lines are safe to print on a terminal. */
export function alignColumns(rows: readonly (readonly string[])[]): string[] {
  const cells = rows.map((row) => row.map(visibleLine));
  const widths = (cells[0] ?? []).map((_, column) => maxOf(cells, (row) => widthOf(row[column] ?? "")));
  const pad = (cell: string, column: number): string => cell + " ".repeat((widths[column] ?? 0) - widthOf(cell));
  return cells.map((row) => row.map(pad).join("  ").trimEnd());
}

export type Cell = readonly Line[];

export interface Grid {
  readonly head: readonly Cell[];
  readonly body: readonly (readonly Cell[])[];
  readonly foot?: readonly Cell[];
  readonly align: readonly ("left" | "right" | "center" | null)[];
  wrap(line: Line, width: number): Line[];
}

const GAP = dim(" │ ");
const MIN_COLUMN_WIDTH = 8;

/** Draws a table whose columns shrink and whose cells wrap. Returns nothing if even that cannot fit. */
export function gridLines({ head, body, foot, align, wrap }: Grid, width: number): Line[] | undefined {
  const rows = [head, ...body, foot ?? []];
  const wanted = head.map((_, column) => maxOf(rows, (row) => maxOf(row[column] ?? [], lineWidth), 1));
  const widths = share(wanted, width - GAP.text.length * (head.length - 1));
  if (!widths) return undefined;

  const draw = (row: readonly Cell[]): Line[] => {
    const cells = widths.map((room, column) => (row[column] ?? []).flatMap((line) => wrap(line, room)));
    return Array.from({ length: maxOf(cells, (cell) => cell.length) }, (_, index) =>
      widths.flatMap((room, column) => [
        ...(column > 0 ? [GAP] : []),
        ...fit(cells[column]?.[index] ?? [], room, align[column] ?? "left"),
      ]),
    );
  };
  const rule = [dim(widths.map((room) => "─".repeat(room)).join("─┼─"))];
  const drawn = body.map(draw);
  const wraps = drawn.some((lines) => lines.length > 1);
  return [
    ...draw(head),
    ...drawn.flatMap((lines, index) => (index === 0 || wraps ? [rule, ...lines] : lines)),
    ...(foot ? [rule, ...draw(foot)] : []),
  ];
}

/** Narrow columns get what they want, and the wide ones share the rest evenly. */
function share(wanted: readonly number[], room: number): number[] | undefined {
  const widths = [...wanted];
  let left = room;
  for (const [rank, [column, want]] of [...wanted.entries()].sort((a, b) => a[1] - b[1]).entries()) {
    const given = Math.min(want, Math.floor(left / (wanted.length - rank)));
    if (given < Math.min(want, MIN_COLUMN_WIDTH)) return undefined;
    widths[column] = given;
    left -= given;
  }
  return widths;
}
