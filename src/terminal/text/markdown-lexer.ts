import { Lexer, Marked, type MarkedOptions, type MarkedToken, type Token, type TokensList } from "marked";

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

class MarkdownLimitError extends Error {}

const plainBlock = (text: string): Token => ({ type: "html", raw: text, text, pre: false, block: true });

/**
 * A lexer whose work is bounded by the length of its text. It passes on a part that is too deep or too dense as plain
 * text, and throws a `MarkdownLimitError` if the text as a whole is too much.
 */
class BoundedLexer extends Lexer {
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

const CJK = /^[\p{sc=Hangul}\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]/u;
const EMPHASIS = /^(\*\*?)([^*\s](?:[^*\n]*[^*\s])?)\1(?!\*)/;

const marked = new Marked({
  tokenizer: {
    // In an answer about code, these are names and globs far more often than emphasis.
    escape(source) {
      const [raw] = /^(__[a-z]\w*__|\*\*\/\*)/.exec(source) ?? [];
      return raw ? { type: "escape", raw, text: raw } : false;
    },
    // CommonMark wants a space beside punctuation, but a Korean particle follows with none: **"a"**는.
    emStrong(source, _masked, before = "") {
      if (/^\*[\w(]/.test(source) && /[a-z\d)]/i.test(before)) return undefined;
      const [raw, stars, text] = EMPHASIS.exec(source) ?? [];
      if (!raw || !text || !(CJK.test(source.charAt(raw.length)) || CJK.test(before))) return false;
      // An odd backtick means that the closing stars are inside code.
      if (text.split("`").length % 2 === 0) return false;
      const tokens = this.lexer.inlineTokens(text);
      return stars === "**" ? { type: "strong", raw, text, tokens } : { type: "em", raw, text, tokens };
    },
    // A single tilde marks a range, as in 1~3, far more often than it strikes out.
    del: (source) => (source.startsWith("~~") ? false : undefined),
  },
});

export function lex(text: string): MarkedToken[] {
  if (text.length > MARKDOWN_LIMITS.length) return known([plainBlock(text)]);
  try {
    return known(new BoundedLexer(marked.defaults, text.length).lex(text));
  } catch (error) {
    if (error instanceof MarkdownLimitError) return known([plainBlock(text)]);
    throw error;
  }
}

/** `Token` also admits the tokens of extensions, and we add none. */
export const known = (tokens: readonly Token[] = []): MarkedToken[] =>
  tokens.filter((token): token is MarkedToken => typeof token.type === "string");
