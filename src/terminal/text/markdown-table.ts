import type { Tokens } from "marked";
import { fit, type Line, lineWidth, paragraphs, span } from "./line.ts";
import { inlineLines } from "./markdown-inline.ts";
import { lex } from "./markdown-lexer.ts";
import { indent, wrapWords } from "./wrap.ts";

type Cell = readonly Line[];

const GAP = span(" │ ", "dim");
const MIN_COLUMN_WIDTH = 8;
const MAX_GROWTH = 10;

/**
 * Columns shrink and their cells wrap. Where even that cannot fit, each row becomes a list of its fields. Returns
 * nothing if repeating the header for each row would swamp the table's own text.
 */
export function tableLines({ header, rows, align, raw }: Tokens.Table, width: number): Line[] | undefined {
  const head = header.map(({ tokens }) => inlineLines(tokens, "bold"));
  const body = rows.map((row) => row.map(({ tokens }) => inlineLines(tokens)));
  const wanted = head.map((_, column) =>
    [head, ...body].flatMap((row) => row[column] ?? []).reduce((most, line) => Math.max(most, lineWidth(line)), 1),
  );
  const widths = share(wanted, width - GAP.text.length * (head.length - 1));
  if (!widths) {
    if (rows.length * raw.indexOf("\n") > MAX_GROWTH * raw.length) return undefined;
    return paragraphs((body.length > 0 ? body : [[]]).map((row) => fields(head, row, width)));
  }

  const draw = (row: readonly Cell[]): Line[] => {
    const cells = widths.map((room, column) => (row[column] ?? []).flatMap((line) => wrapWords(line, room)));
    return Array.from({ length: Math.max(...cells.map((cell) => cell.length)) }, (_, index) =>
      widths.flatMap((room, column) => [
        ...(column > 0 ? [GAP] : []),
        ...fit(cells[column]?.[index] ?? [], room, align[column] ?? "left"),
      ]),
    );
  };
  const rule = [span(widths.map((room) => "─".repeat(room)).join("─┼─"), "dim")];
  const drawn = body.map(draw);
  const wraps = drawn.some((lines) => lines.length > 1);
  return [...draw(head), ...drawn.flatMap((lines, index) => (index === 0 || wraps ? [rule, ...lines] : lines))];
}

/**
 * The lexer splits a cell at a `|` inside code, and drops cells beyond the header's. This repairs the first fault, and
 * returns nothing if the table would still lose text.
 */
export function wholeTable(table: Tokens.Table): Tokens.Table | undefined {
  const raw = table.raw.replace(/`[^`\n]*`/g, (code) => code.replace(/(?<!\\)\|/g, "\\|"));
  const [mended] = raw === table.raw ? [table] : lex(raw);
  const cellsIn = (row: string): number =>
    row
      .trim()
      .replace(/^\|/, "")
      .split(/(?<!\\)\|/)
      .findLastIndex((cell) => cell.trim() !== "") + 1;
  return mended?.type === "table" && raw.split("\n").every((row) => cellsIn(row) <= mended.header.length)
    ? mended
    : undefined;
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

function fields(head: readonly Cell[], row: readonly Cell[], width: number): Line[] {
  return head.flatMap((name, column) => {
    const [first = [], ...rest] = row[column] ?? [];
    const lines = [[...name.flat(), span(": ", "dim"), ...first], ...rest];
    return indent(
      lines.flatMap((line) => wrapWords(line, width - 2)),
      [],
      [span("  ")],
    );
  });
}
