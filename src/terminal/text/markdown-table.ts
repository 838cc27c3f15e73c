import type { Tokens } from "marked";
import { type Cell, gridLines } from "./columns.ts";
import { type Line, paragraphs, span } from "./line.ts";
import { inlineLines } from "./markdown-inline.ts";
import { lex } from "./markdown-lexer.ts";
import { indent, wrapWords } from "./wrap.ts";

const MAX_GROWTH = 10;

/**
 * Columns shrink and their cells wrap. Where even that cannot fit, each row becomes a list of its fields. Returns
 * nothing if repeating the header for each row would swamp the table's own text.
 */
export function tableLines({ header, rows, align, raw }: Tokens.Table, width: number): Line[] | undefined {
  const head = header.map(({ tokens }) => inlineLines(tokens, "bold"));
  const body = rows.map((row) => row.map(({ tokens }) => inlineLines(tokens)));
  const grid = gridLines({ head, body, align, wrap: wrapWords }, width);
  if (grid || rows.length * raw.indexOf("\n") > MAX_GROWTH * raw.length) return grid;
  return paragraphs((body.length > 0 ? body : [[]]).map((row) => fields(head, row, width)));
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
