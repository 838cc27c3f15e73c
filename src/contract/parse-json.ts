import { messageOf, UsageError } from "./errors.ts";
import { checkFileDepth } from "./json.ts";

/** The likely cause of a syntax error, by the text that stands at its position. */
const CAUSES: [RegExp, string][] = [
  [/^$/, "it ends too early, so it may have been cut off"],
  [
    /^('|True|False|None|\w+Block\()/,
    "this looks like Python's print(). Save with json.dump(), and model_dump() an SDK's objects",
  ],
  [/^[“”‘’]/, "JSON takes straight quotes, not curly ones"],
  [/^\u00a0/, "there is a no-break space; type a plain one"],
  [/^`/, "remove the Markdown fence around it"],
  [/^[/#]/, "JSON has no comments"],
  [/^(NaN|Infinity)/, "JSON has no NaN or Infinity"],
];

/** Parses JSON that begins on line `firstLine` of a file. A syntax error names its line. */
export function parseJson(text: string, name: string, firstLine = 1): unknown {
  checkFileDepth(text, name, firstLine);
  try {
    return JSON.parse(text);
  } catch (error) {
    const { at, cause } = syntaxFault(text, error);
    const line = firstLine + text.slice(0, at).split("\n").length - 1;
    throw new UsageError(`${name}:${line}: not valid JSON: ${cause}.`);
  }
}

/** Where `JSON.parse` met this error in the text, and its likely cause in words. */
export function syntaxFault(text: string, error: unknown): { at: number; cause: string } {
  const at = faultAt(text);
  const isAfterComma = /[\]}]/.test(text.charAt(at)) && text.slice(0, at).trimEnd().endsWith(",");
  const cause =
    CAUSES.find(([sign]) => sign.test(text.slice(at, at + 30)))?.[1] ??
    (isAfterComma
      ? "JSON takes no comma after the last item"
      : messageOf(error).replace(/( in JSON)? at position.*|, (\.\.\.)?".*/s, ""));
  return { at, cause };
}

/**
 * V8 gives no position for an unexpected token, so this searches for the longest start of the text that could be JSON.
 */
function faultAt(text: string): number {
  const stopOf = (length: number): number | undefined => {
    try {
      JSON.parse(text.slice(0, length));
      return length;
    } catch (error) {
      const found = /^Unexpected end|^[^"]* at position (\d+)/.exec(messageOf(error));
      return found ? Number(found[1] ?? length) : undefined;
    }
  };
  let [good, bad] = [0, text.length];
  const known = stopOf(bad);
  if (known !== undefined) return known;
  while (bad - good > 1) {
    const middle = Math.floor((good + bad) / 2);
    if (stopOf(middle) === undefined) bad = middle;
    else good = middle;
  }
  return good;
}

// Text that was copied from a chat or a page of documentation brings wrapping with it. These functions blank that
// wrapping out, and leave every other character on its line so that errors still name the right one.

/** Ends each line with `\n`, and removes a Markdown code fence that encloses the whole text. */
export function unwrapped(saved: string): string {
  const text = saved.replace(/\r\n?/g, "\n");
  const opening = /^(\s*)(`{3,}|~{3,})[\w +-]*(?=\n)/.exec(text);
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
