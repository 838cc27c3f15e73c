import { type Line, type Span, type Style, span } from "./line.ts";

/** A grammar may take time in the square of what it reads, so it reads short pieces, and no long line. */
const PIECE_LINES = 200;
const MAX_LINE_LENGTH = 240;
/** In one block of code, only this many characters get their colours. */
const MAX_COLOURED_LENGTH = 60_000;

/** The kinds of highlight.js's tokens that each style stands for. The other kinds stay plain. */
const KINDS: readonly (readonly [Style, string])[] = [
  ["keyword", "keyword selector-tag template-tag name section meta"],
  ["string", "string regexp"],
  ["literal", "number literal symbol bullet attr attribute"],
  ["name", "title type built_in selector-class selector-id"],
  ["comment", "comment quote doctag"],
];
const STYLES = new Map(KINDS.flatMap(([style, kinds]) => kinds.split(" ").map((kind) => [kind, style] as const)));
const ENTITIES = new Map(Object.entries({ "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#x27;": "'" }));

let library: typeof import("./grammars.ts") | undefined;

/** Until this has resolved, code has no colours. */
export async function loadSyntax(): Promise<void> {
  library ??= await import("./grammars.ts");
}

/** The name by which a file's language is known: its extension, or its whole name, as for a Makefile. */
export const languageOf = (path: string): string => /[^./]*$/.exec(path)?.[0] ?? "";

/**
 * Splits lines of code into pieces with styles. The pieces hold the raw text, so each has to pass through `span`.
 * It returns nothing for a language that is not known.
 */
export function syntaxPieces(lines: readonly string[], language: string): Span[][] | undefined {
  const highlight = library?.highlighterFor(language);
  if (!highlight) return undefined;
  const coloured: Span[][] = [];
  for (let start = 0, length = 0; start < lines.length && length < MAX_COLOURED_LENGTH; start += PIECE_LINES) {
    const piece = lines.slice(start, start + PIECE_LINES).map((line) => (line.length > MAX_LINE_LENGTH ? "" : line));
    const code = piece.join("\n");
    coloured.push(...piecesIn(highlight(code)));
    length += code.length;
  }
  // Colour must never change what a line says.
  return lines.map((text, index) => {
    const pieces = coloured[index];
    return pieces?.map((piece) => piece.text).join("") === text ? pieces : [{ text, styles: [] }];
  });
}

/** Lines of code, in their colours if the language is known. */
export function codeLines(code: string, language: string): Line[] {
  const lines = code.split("\n");
  const coloured = syntaxPieces(lines, language)?.map((line) => line.map(({ text, styles }) => span(text, ...styles)));
  return coloured ?? lines.map((line) => [span(line, "code")]);
}

/** highlight.js gives HTML, which has nothing but nested spans and escaped text. */
function piecesIn(html: string): Span[][] {
  const lines: Span[][] = [[]];
  const open: (Style | undefined)[] = [];
  for (const [token, kind] of html.matchAll(/<span class="(?:hljs-)?([\w-]*)[^>]*>|<\/span>|\n|[^<\n]+/g)) {
    if (kind !== undefined) open.push(STYLES.get(kind) ?? (kind === "subst" ? undefined : open.at(-1)));
    else if (token === "</span>") open.pop();
    else if (token === "\n") lines.push([]);
    else {
      const [text, style] = [token.replace(/&[#\w]+;/g, (entity) => ENTITIES.get(entity) ?? entity), open.at(-1)];
      lines.at(-1)?.push({ text, styles: style ? [style] : [] });
    }
  }
  return lines;
}
