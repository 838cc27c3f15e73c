import { Lexer, type MarkedOptions, type Token, type TokensList } from "marked";

/** Markdown past one of these limits is shown as plain text. docs/repl.md lists them for users. */
export const MARKDOWN_LIMITS = {
  /** Characters in a reply. */
  length: 500_000,
  /** Paragraphs, list items and table cells in a reply. */
  pieces: 50_000,
  /** Levels of lists and quotes, or of emphasis and links. */
  depth: 20,
  /** Characters in one paragraph or cell. */
  paragraphLength: 20_000,
  /** Characters that may open or close a style or a link, in one paragraph or cell. */
  paragraphMarks: 1000,
  /** Characters in a block that is still streaming. */
  openBlockLength: 20_000,
} as const;

/** The lexer reads nested text once for each level. Ordinary Markdown never needs more reads than this. */
const READS_PER_CHARACTER = 2 * MARKDOWN_LIMITS.depth;
const MARKS = /[*_~`[\]<]/g;

export class MarkdownLimitError extends Error {}

export const plainBlock = (text: string): Token => ({ type: "html", raw: text, text, pre: false, block: true });

/**
 * A lexer whose work is bounded by the length of its text. It passes on a part that is too deep or too dense as plain
 * text, and throws a `MarkdownLimitError` if the text as a whole is too much.
 */
export class BoundedLexer extends Lexer {
  #readsLeft: number;
  #depth = 0;
  #pieces = 0;

  constructor(options: MarkedOptions, length: number) {
    super(options);
    this.#readsLeft = READS_PER_CHARACTER * Math.max(length, 1000);
  }

  override blockTokens(source: string, tokens?: Token[], clipped?: boolean): Token[];
  override blockTokens(source: string, tokens?: TokensList, clipped?: boolean): TokensList;
  override blockTokens(source: string, tokens: Token[] = [], clipped?: boolean): Token[] {
    this.#countReads(source.length);
    if (this.#depth <= MARKDOWN_LIMITS.depth) return this.#deeper(() => super.blockTokens(source, tokens, clipped));
    tokens.push(plainBlock(source));
    return tokens;
  }

  override inline(source: string, tokens?: Token[]): Token[] {
    // A short row of a table is filled up with empty cells, so the length of the text does not bound their number.
    if (++this.#pieces > MARKDOWN_LIMITS.pieces) throw new MarkdownLimitError();
    return super.inline(source, tokens);
  }

  override inlineTokens(source: string, tokens: Token[] = []): Token[] {
    this.#countReads(source.length);
    const { depth, paragraphLength, paragraphMarks } = MARKDOWN_LIMITS;
    if (this.#depth > depth || source.length > paragraphLength || (source.match(MARKS)?.length ?? 0) > paragraphMarks) {
      tokens.push(plainBlock(source));
      return tokens;
    }
    this.#deeper(() => super.inlineTokens(source, tokens));
    // Each use of a reference such as [1] shows the whole address that it stands for.
    for (const token of tokens)
      if (token.type === "link" || token.type === "image")
        this.#countReads(token.href.length + (token.title?.length ?? 0));
    return tokens;
  }

  #deeper(read: () => Token[]): Token[] {
    this.#depth++;
    const tokens = read();
    this.#depth--;
    return tokens;
  }

  #countReads(count: number): void {
    this.#readsLeft -= count;
    if (this.#readsLeft < 0) throw new MarkdownLimitError();
  }
}
