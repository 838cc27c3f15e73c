// Text that was copied from a chat or a page of documentation brings wrapping with it. These functions blank that
// wrapping out, and leave every other character on its line so that errors still name the right one.

/** Removes a Markdown code fence that encloses the whole text. */
export function withoutFence(text: string): string {
  const opening = /^(\s*)(`{3,}|~{3,})[\w +-]*(?=\r?\n)/.exec(text);
  if (!opening) return text;
  const [whole, above = "", fence] = opening;
  const body = text.slice(whole.length).trimEnd();
  const lastLine = body.lastIndexOf("\n") + 1;
  const inside = body.slice(0, lastLine);
  const isOneBlock = body.slice(lastLine).trim() === fence && !inside.includes(`\n${fence}`);
  return isOneBlock ? above.replace(/[^\n]/g, "") + inside : text;
}

/** Replaces the line comments and block comments of JSON text with spaces. */
export function withoutComments(json: string): string {
  // A string or comment that is never closed matches as far as it goes, so that no text is searched twice.
  const token = /"[^"\\\n]*(?:\\.[^"\\\n]*)*"?|\/\/.*|\/\*[\s\S]*?(?:\*\/|$)/g;
  return json.replace(token, (text) => (/^\/\/|^\/\*[\s\S]*\*\/$/.test(text) ? text.replace(/[^\n]/g, " ") : text));
}
