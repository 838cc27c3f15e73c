import { type Line, linesOf, plain, type Span, type Style, spelledOut, splitLines } from "./line.ts";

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
const STYLES = new Map(KINDS.flatMap(([style, kinds]) => kinds.split(" ").map((kind) => [kind, [style]])));
const ENTITIES = new Map(Object.entries({ "&amp;": "&", "&lt;": "<", "&gt;": ">", "&quot;": '"', "&#x27;": "'" }));

let highlighter: typeof import("highlight.js/lib/core").default | undefined;

/** Until this has resolved, code has no colours. */
export async function loadSyntax(): Promise<void> {
  if (highlighter) return;
  const [{ default: hljs }, grammars] = await Promise.all([import("highlight.js/lib/core"), import("./grammars.ts")]);
  for (const [name, grammar] of Object.entries(grammars)) hljs.registerLanguage(name, grammar);
  hljs.registerAliases(["vue", "svelte", "htm"], { languageName: "xml" });
  hljs.registerAliases(["scss", "less"], { languageName: "css" });
  hljs.registerAliases("shell", { languageName: "bash" });
  highlighter = hljs;
}

/** The name by which a file's language is known: its extension, or its whole name, as for a Makefile. */
export const languageOf = (path: string): string => /[^./]*$/.exec(path)?.[0] ?? "";

/**
 * Splits lines of code into pieces with styles. The pieces hold the raw text, so each line needs `spelledOut`.
 * It returns nothing for a language that is not known.
 */
export function syntaxPieces(lines: readonly string[], language: string): Line[] | undefined {
  if (!highlighter?.getLanguage(language)) return undefined;
  const coloured: Line[] = [];
  for (let start = 0, length = 0; start < lines.length && length < MAX_COLOURED_LENGTH; start += PIECE_LINES) {
    const piece = lines.slice(start, start + PIECE_LINES).map((line) => (line.length > MAX_LINE_LENGTH ? "" : line));
    const code = piece.join("\n");
    const html = highlighter.highlight(code, { language, ignoreIllegals: true }).value;
    coloured.push(...splitLines(piecesIn(html)));
    length += code.length;
  }
  // Colour must never change what a line says.
  return lines.map((text, index) => {
    const pieces = coloured[index];
    return pieces && plain(pieces) === text ? pieces : [{ text, styles: [] }];
  });
}

/** Lines of code, in their colours if the language is known. */
export function codeLines(code: string, language: string): Line[] {
  return syntaxPieces(code.split("\n"), language)?.map(spelledOut) ?? linesOf(code, "code");
}

/** highlight.js gives HTML, which has nothing but nested spans and escaped text. */
function piecesIn(html: string): Span[] {
  const pieces: Span[] = [];
  const open: Style[][] = [];
  for (const [token, kind] of html.matchAll(/<span class="(?:hljs-)?([\w-]*)[^>]*>|<\/span>|[^<]+/g)) {
    const styles = open.at(-1) ?? [];
    if (kind !== undefined) open.push(STYLES.get(kind) ?? (kind === "subst" ? [] : styles));
    else if (token === "</span>") open.pop();
    else pieces.push({ text: token.replace(/&[#\w]+;/g, (entity) => ENTITIES.get(entity) ?? entity), styles });
  }
  return pieces;
}
