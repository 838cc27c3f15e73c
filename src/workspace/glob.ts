/** Parentheses in a glob are literal, as in `app/(auth)/*.tsx`. picomatch would read them as a group. */
export const withLiteralParentheses = (glob: string): string =>
  glob.replace(/\\.|[()]/gs, (part) => (part.length === 1 ? `\\${part}` : part));
