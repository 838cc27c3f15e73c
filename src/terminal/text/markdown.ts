import type { MarkedToken, Token, Tokens } from "marked";
import { maxOf } from "../../contract/collections.ts";
import { type Cell, gridLines } from "./columns.ts";
import { clip, indent, paragraphs, plainTextLines, quoted, wrapCells, wrapWords } from "./layout.ts";
import { dim, type Line, type Span, type Style, spaces, span, spelledOut, splitLines } from "./line.ts";
import { known, lex, MARKDOWN_LIMITS } from "./markdown-lexer.ts";
import { codeLines } from "./syntax.ts";
import { textEnd } from "./visible.ts";

/** A list or a quote needs this many columns. With fewer, its markers would leave no room for its text. */
const MIN_NESTING_WIDTH = 12;

/** Lays out an answer. Callers pass one in, because this file is loaded after the first frame. */
export type TextRenderer = (text: string, width: number) => Line[];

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
      return wrapped(inlineLines(token.tokens, token.depth <= 2 ? ["bold", "accent"] : ["bold"]));
    case "paragraph":
      return wrapped(inlineLines(token.tokens));
    case "text":
      return wrapped(inlineLines([token]));
    case "code":
      return codeBlock(token, width);
    case "blockquote":
      return quoted(paragraphs(nested(token.tokens, width - 2)));
    case "list":
      return listLines(token, width);
    case "table":
      return tableLines(token, width) ?? plainTextLines(token.raw, width);
    case "hr":
      return [[dim("─".repeat(Math.min(width, 40)))]];
    default:
      return plainTextLines(token.raw, width);
  }
}

function nested(tokens: Tokens.Blockquote["tokens"], width: number): Line[][] {
  return known(tokens).map((token) => blockLines(token, width).flatMap((line) => wrapCells(line, width)));
}

function listLines({ items, ordered, start }: Tokens.List, width: number): Line[] {
  const written = items.map(({ raw }) => Number.parseInt(raw, 10));
  // If all items have the same number, they are counted up. Other numbers may mean something, and are kept.
  const numbers = written.every((number) => number === start) ? written.map((first, index) => first + index) : written;
  const digits = maxOf(numbers, (number) => String(number).length);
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
  return [clip([dim(`╭─ ${lang}`)], width), ...rows, [dim("╰─")]];
}

const ENTITIES = new Map(Object.entries({ amp: "&", lt: "<", gt: ">", quot: '"', "#39": "'", nbsp: " " }));
const decodeEntities = (text: string): string => text.replace(/&(#?\w+);/g, (raw, name) => ENTITIES.get(name) ?? raw);

/** Styled text, with a line for each line break in it. */
function inlineLines(tokens: readonly Token[] | undefined, styles: readonly Style[] = []): Line[] {
  return splitLines(piecesOf(tokens, styles)).map(spelledOut);
}

function piecesOf(tokens: readonly Token[] | undefined, styles: readonly Style[]): Span[] {
  return known(tokens).flatMap((token) => pieces(token, styles));
}

function pieces(token: MarkedToken, styles: readonly Style[]): Span[] {
  switch (token.type) {
    case "strong":
      return piecesOf(token.tokens, [...styles, "bold"]);
    case "em":
      return piecesOf(token.tokens, [...styles, "italic"]);
    case "del":
      return piecesOf(token.tokens, [...styles, "strike"]);
    case "codespan":
      return [{ text: token.text, styles: [...styles, "code"] }];
    case "link":
    case "image": {
      // The address is always shown, so that a label cannot pass for it.
      const label = piecesOf(token.tokens, [...styles, "underline"]);
      const isBare = token.text === token.href || token.text === token.raw;
      const details = [isBare ? "" : token.href, token.title && `"${token.title}"`].filter(Boolean).join(" ");
      return details ? [...label, { text: ` (${details})`, styles: ["dim"] }] : label;
    }
    case "br":
      return [{ text: "\n", styles }];
    case "html":
      return [{ text: /^<br\s*\/?>$/i.test(token.raw) ? "\n" : token.raw, styles }];
    case "checkbox":
      return [];
    case "escape":
      return [{ text: token.text, styles }];
    case "text":
      return token.tokens ? piecesOf(token.tokens, styles) : [{ text: decodeEntities(token.text), styles }];
    default:
      return [{ text: token.raw, styles }];
  }
}

const MAX_GROWTH = 10;

/**
 * Columns shrink and their cells wrap. Where even that cannot fit, each row becomes a list of its fields. Returns
 * nothing if repeating the header for each row would swamp the table's own text.
 */
function tableLines(token: Tokens.Table, width: number): Line[] | undefined {
  const table = wholeTable(token);
  if (!table) return undefined;
  const { header, rows, align, raw } = table;
  const head = header.map(({ tokens }) => inlineLines(tokens, ["bold"]));
  const body = rows.map((row) => row.map(({ tokens }) => inlineLines(tokens)));
  const grid = gridLines({ head, body, align, wrap: wrapWords }, width);
  if (grid || rows.length * raw.indexOf("\n") > MAX_GROWTH * raw.length) return grid;
  return paragraphs((body.length > 0 ? body : [[]]).map((row) => fields(head, row, width)));
}

/**
 * The lexer splits a cell at a `|` inside code, and drops cells beyond the header's. This repairs the first fault, and
 * returns nothing if the table would still lose text.
 */
function wholeTable(table: Tokens.Table): Tokens.Table | undefined {
  const raw = table.raw.replace(/`[^`\n]*`/g, (code) => code.replace(/(?<!\\)\|/g, "\\|"));
  const [mended] = raw === table.raw ? [table] : lex(raw);
  const cellsOf = (row: string): string[] => row.replace(/^\s*\|/, "").split(/(?<!\\)\|/);
  if (mended?.type !== "table") return undefined;
  const dropped = raw.split("\n").flatMap((row) => cellsOf(row).slice(mended.header.length));
  return dropped.some((cell) => cell.trim()) ? undefined : mended;
}

function fields(head: readonly Cell[], row: readonly Cell[], width: number): Line[] {
  return head.flatMap((name, column) => {
    const lines = indent(row[column] ?? [[]], [...name.flat(), dim(": ")], []);
    const wrapped = lines.flatMap((line) => wrapWords(line, width - 2));
    return indent(wrapped, [], [spaces(2)]);
  });
}
