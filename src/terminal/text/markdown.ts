import type { MarkedToken, Tokens } from "marked";
import { textEnd } from "./cut.ts";
import { clip, type Line, linesOf, paragraphs, span } from "./line.ts";
import { inlineLines } from "./markdown-inline.ts";
import { known, lex } from "./markdown-lexer.ts";
import { MARKDOWN_LIMITS } from "./markdown-limits.ts";
import { tableLines, wholeTable } from "./markdown-table.ts";
import { plainTextLines, type TextRenderer } from "./plain-text.ts";
import { codeLines } from "./syntax.ts";
import { indent, wrapCells, wrapWords } from "./wrap.ts";

/** A list or a quote needs this many columns. With fewer, its markers would leave no room for its text. */
const MIN_NESTING_WIDTH = 12;

/** Renders Markdown as lines that fit the width. Only the lines of a top-level code block may be wider. */
export const markdown: TextRenderer = (text, width) => paragraphs(lex(text).map((token) => blockLines(token, width)));

/**
 * Renders a reply that is still streaming. Finished blocks are laid out once, and open blocks for every frame. If the
 * open blocks grow very long, only their end is shown, as plain text.
 */
export function streamingMarkdown(): TextRenderer {
  const { openBlockLength } = MARKDOWN_LIMITS;
  let settled = { text: "", width: 0, lines: [] as Line[] };
  /** A very long block is not read again until the text has this length. */
  let retryLength = 0;
  return (text, width) => {
    if (width !== settled.width || !text.startsWith(settled.text) || text.length < retryLength / 2) {
      settled = { text: "", width, lines: [] };
      retryLength = 0;
    }
    const plainEnd = (): Line[] => plainTextLines(textEnd(text, openBlockLength), width);
    const openLength = (): number => text.length - settled.text.length;
    if (text.length < retryLength && openLength() > openBlockLength) return plainEnd();
    const tokens = lex(text.slice(settled.text.length));
    // What comes next may still join the last block to the one before it, as a list's next item does.
    const closed = tokens.slice(0, -3);
    const source = closed.map(({ raw }) => raw).join("");
    const draw = (blocks: readonly MarkedToken[]): Line[] =>
      paragraphs([settled.lines, ...blocks.map((token) => blockLines(token, width))]);
    const settles = source !== "" && text.startsWith(source, settled.text.length);
    if (settles) settled = { text: settled.text + source, width, lines: draw(closed) };
    if (openLength() <= openBlockLength) return draw(settles ? tokens.slice(closed.length) : tokens);
    retryLength = text.length + Math.ceil(openLength() / 2);
    return plainEnd();
  };
}

function blockLines(token: MarkedToken, width: number): Line[] {
  const wrapped = (lines: readonly Line[]): Line[] => lines.flatMap((line) => wrapWords(line, width));
  if ((token.type === "list" || token.type === "blockquote") && width < MIN_NESTING_WIDTH)
    return plainTextLines(token.raw, width);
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
      return codeBlock(token, width);
    case "blockquote":
      return paragraphs(nested(token.tokens, width - 2)).map((line) => [span("│ ", "dim"), ...line]);
    case "list":
      return listLines(token, width);
    case "table": {
      const table = wholeTable(token);
      return (table && tableLines(table, width)) ?? wrapped(linesOf(token.raw.trimEnd()));
    }
    case "hr":
      return [[span("─".repeat(Math.min(width, 40)), "dim")]];
    default:
      return wrapped(linesOf(token.raw.trimEnd()));
  }
}

function nested(tokens: Tokens.Blockquote["tokens"], width: number): Line[][] {
  return known(tokens).map((token) => blockLines(token, width).flatMap((line) => wrapCells(line, width)));
}

function listLines({ items, ordered, start }: Tokens.List, width: number): Line[] {
  const written = items.map(({ raw }) => Number.parseInt(raw, 10));
  // If all items have the same number, they are counted up. Other numbers may mean something, and are kept.
  const numbers = written.every((number) => number === start) ? written.map((first, index) => first + index) : written;
  const digits = numbers.reduce((most, number) => Math.max(most, String(number).length), 0);
  return items.flatMap(({ tokens, task, checked }, index) => {
    const bullet = ordered ? `${String(numbers[index]).padStart(digits)}. ` : "• ";
    const marker = task ? `${bullet}[${checked ? "x" : " "}] ` : bullet;
    const lines = nested(tokens, Math.max(width - marker.length, 4)).flat();
    return indent(lines.length > 0 ? lines : [[]], [span(marker, "accent")]);
  });
}

/** Code has no margin, so that it can be copied as it is. */
function codeBlock({ text, lang = "" }: Tokens.Code, width: number): Line[] {
  const diffLine = (row: string): Line => [span(row, row[0] === "+" ? "good" : row[0] === "-" ? "bad" : "dim")];
  const rows = lang === "diff" ? text.split("\n").map(diffLine) : codeLines(text, lang.split(/[\s:,{]/)[0] ?? "");
  return [clip([span(`╭─ ${lang}`, "dim")], width), ...rows, [span("╰─", "dim")]];
}
