import type { MarkedToken, Tokens } from "marked";
import type { Prose } from "./entry-lines.ts";
import { clip, type Line, linesOf, paragraphs, span } from "./line.ts";
import { inlineLines } from "./markdown-inline.ts";
import { known, lex } from "./markdown-lexer.ts";
import { tableLines, wholeTable } from "./markdown-table.ts";
import { indent, wrapCells, wrapWords } from "./wrap.ts";

/** Markdown as lines that fit the width, but for the lines of a code block at the top level. */
export const markdown: Prose = (text, width) => paragraphs(lex(text).map((token) => blockLines(token, width)));

/** The same for a text that grows at its end. Blocks that can no longer change are laid out once. */
export function growingMarkdown(): Prose {
  let settled = { text: "", width: 0, lines: [] as Line[] };
  return (text, width) => {
    if (width !== settled.width || !text.startsWith(settled.text)) settled = { text: "", width, lines: [] };
    const tokens = lex(text.slice(settled.text.length));
    // What comes next may still join the last block to the one before it, as a list's next item does.
    const closed = tokens.slice(0, -3);
    const source = closed.map(({ raw }) => raw).join("");
    const draw = (blocks: readonly MarkedToken[]): Line[] =>
      paragraphs([settled.lines, ...blocks.map((token) => blockLines(token, width))]);
    if (!source || !text.startsWith(source, settled.text.length)) return draw(tokens);
    settled = { text: settled.text + source, width, lines: draw(closed) };
    return draw(tokens.slice(closed.length));
  };
}

function blockLines(token: MarkedToken, width: number): Line[] {
  const wrapped = (lines: readonly Line[]): Line[] => lines.flatMap((line) => wrapWords(line, width));
  switch (token.type) {
    case "space":
    case "checkbox":
      return [];
    case "heading":
      return wrapped(
        token.depth <= 2 ? inlineLines(token.tokens, "bold", "accent") : inlineLines(token.tokens, "bold"),
      );
    case "paragraph":
      return wrapped(inlineLines(token.tokens));
    case "text":
      return wrapped(inlineLines([token]));
    case "code":
      return codeLines(token, width);
    case "blockquote":
      return paragraphs(nested(token.tokens, width - 2)).map((line) => [span("│ ", "dim"), ...line]);
    case "list":
      return listLines(token, width);
    case "table": {
      const table = wholeTable(token);
      return table ? tableLines(table, width) : wrapped(linesOf(token.raw.trimEnd()));
    }
    case "hr":
      return [[span("─".repeat(Math.min(width, 40)), "dim")]];
    default:
      return wrapped(linesOf(token.raw.trimEnd()));
  }
}

function nested(tokens: Tokens.Blockquote["tokens"], width: number): Line[][] {
  const room = Math.max(width, 8);
  return known(tokens).map((token) => blockLines(token, room).flatMap((line) => wrapCells(line, room)));
}

function listLines({ items, ordered, start }: Tokens.List, width: number): Line[] {
  const first = start === "" ? 1 : start;
  const digits = String(first + items.length - 1).length;
  return items.flatMap(({ tokens, task, checked }, index) => {
    const bullet = ordered ? `${String(first + index).padStart(digits)}. ` : "• ";
    const marker = task ? `${bullet}[${checked ? "x" : " "}] ` : bullet;
    const lines = nested(tokens, width - marker.length).flat();
    return indent(lines.length > 0 ? lines : [[]], [span(marker, "accent")]);
  });
}

/** Nothing stands beside the code, so that it can be copied as it is. */
function codeLines({ text, lang }: Tokens.Code, width: number): Line[] {
  const styleOf = (row: string) =>
    lang !== "diff" ? "code" : row[0] === "+" ? "good" : row[0] === "-" ? "bad" : "dim";
  const rows = text.split("\n").map((row) => [span(row, styleOf(row))]);
  return [clip([span(`╭─ ${lang ?? ""}`, "dim")], width), ...rows, [span("╰─", "dim")]];
}
