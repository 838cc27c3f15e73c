import { messageOf, UsageError } from "../contract/errors.ts";

/** An escape, a quote, or an integer that may be too long for a double, such as a chat service's id. */
const TOKEN = /\\.|"|(?<![\w.+-])-?[1-9]\d{15,}(?![\w.])/g;
const MARK = "parallel-agent-integer:";

/** What the text at a fault gives away. */
const CAUSES: [RegExp, string][] = [
  [/^$/, "it ends too early, so it may have been cut off"],
  [
    /^('|True|False|None|\w+Block\()/,
    "this looks like Python's print(). Save with json.dump(), and model_dump() an SDK's objects",
  ],
  [/^`/, "remove the Markdown fence around it"],
  [/^[/#]/, "JSON has no comments"],
  [/^(NaN|Infinity)/, "JSON has no NaN or Infinity"],
];

/** Parses JSON that begins on line `firstLine` of a file. A syntax error names its line. */
export function parseJson(text: string, name: string, firstLine = 1): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    const at = faultAt(text);
    const line = firstLine + text.slice(0, at).split("\n").length - 1;
    const isAfterComma = /[\]}]/.test(text.charAt(at)) && text.slice(0, at).trimEnd().endsWith(",");
    const cause =
      CAUSES.find(([sign]) => sign.test(text.slice(at, at + 30)))?.[1] ??
      (isAfterComma
        ? "JSON takes no comma after the last item"
        : messageOf(error).replace(/( in JSON)? at position.*|, (\.\.\.)?".*/s, ""));
    throw new UsageError(`${name}:${line}: not valid JSON: ${cause}.`);
  }
}

/** Turns the long integers of valid JSON into marked strings, which survive parsing with every digit. */
export function shieldIntegers(json: string): string {
  if (!/\d{16}/.test(json)) return json;
  let shielded = "";
  let copied = 0;
  let isInString = false;
  for (const { 0: token, index } of json.matchAll(TOKEN)) {
    if (token === '"') isInString = !isInString;
    else if (!isInString && !Number.isSafeInteger(Number(token))) {
      shielded += `${json.slice(copied, index)}"${MARK}${token}"`;
      copied = index + token.length;
    }
  }
  return shielded + json.slice(copied);
}

/** Also those of a value that a repair has turned into text, where the quotes are escaped. */
export const unshieldIntegers = (json: string): string =>
  json.replace(new RegExp(`(\\\\?")${MARK}(-?\\d+)\\1`, "g"), "$2");

/** V8 gives no position for an unexpected token. It stands where the longest text that could still become JSON ends. */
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
