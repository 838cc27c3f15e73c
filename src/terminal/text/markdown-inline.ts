import type { MarkedToken, Token } from "marked";
import { type Line, type Span, type Style, span } from "./line.ts";
import { known } from "./markdown-lexer.ts";

const ENTITIES = new Map(Object.entries({ amp: "&", lt: "<", gt: ">", quot: '"', "#39": "'", nbsp: " " }));
const decodeEntities = (text: string): string => text.replace(/&(#?\w+);/g, (raw, name) => ENTITIES.get(name) ?? raw);

/** Styled text, with a line for each line break in it. */
export function inlineLines(tokens: readonly Token[] | undefined, ...styles: Style[]): Line[] {
  const lines: Span[][] = [[]];
  for (const piece of piecesOf(tokens, styles)) {
    for (const [index, text] of piece.text.split("\n").entries()) {
      if (index > 0) lines.push([]);
      lines.at(-1)?.push(span(text, ...piece.styles));
    }
  }
  return lines;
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
