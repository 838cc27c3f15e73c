/** The head and tail of a text in about `limit` characters. `rest` says how to get what lies between. */
export function keepEnds(text: string, limit: number, rest: string): string {
  if (text.length <= limit) return text;
  const full = `\n[… cut here; ${rest} …]\n`;
  const note = full.length <= limit ? full : "[… cut …]";
  const half = Math.max(0, Math.floor((limit - note.length) / 2));
  return `${text.slice(0, half)}${note}${text.slice(text.length - half)}`.toWellFormed();
}

/** The highest cap under which these lengths sum to the budget at most: short texts stay whole, long ones share. */
export function fairShare(lengths: readonly number[], budget: number): number {
  let left = budget;
  for (const [index, length] of lengths.toSorted((a, b) => a - b).entries()) {
    const share = Math.floor(left / (lengths.length - index));
    if (length > share) return share;
    left -= length;
  }
  return Infinity;
}

/** The start of a text, for a line that people read. */
export function keepStart(text: string, limit: number): string {
  return text.length > limit ? `${text.slice(0, limit - 1).toWellFormed()}…` : text;
}
