import { Marked, type MarkedToken, type Token } from "marked";
import { BoundedLexer, MARKDOWN_LIMITS, MarkdownLimitError, plainBlock } from "./markdown-limits.ts";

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
