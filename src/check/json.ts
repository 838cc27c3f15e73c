import { messageOf, UsageError } from "../contract/errors.ts";

/** A string, or an integer that may be too long for a double, such as a chat service's id. */
const STRING_OR_LONG = /"[^"\\]*(?:\\.[^"\\]*)*"|(?<![\w.+-])-?[1-9]\d{15,}(?![\w.])/g;
const MARK = "parallel-agent-integer:";

/** Parses JSON that begins on line `firstLine` of a file. A syntax error names its line. */
export function parseJson(text: string, name: string, firstLine = 1): unknown {
  try {
    return JSON.parse(text);
  } catch (error) {
    const at = faultAt(text);
    const line = firstLine + text.slice(0, at).split("\n").length - 1;
    const isPython = /^('|True|False|None|\w+Block\()/.test(text.slice(at, at + 30));
    const cause = isPython
      ? "this looks like Python's print() of the list. Save it with json.dump(), and SDK objects with model_dump()"
      : at === text.length
        ? "it ends too early, so it may have been cut off"
        : messageOf(error).replace(/( in JSON)? at position.*|, (\.\.\.)?".*/s, "");
    throw new UsageError(`${name}:${line}: not valid JSON: ${cause}.`);
  }
}

/** Turns the long integers of valid JSON into marked strings, which survive parsing with every digit. */
export function shieldIntegers(json: string): string {
  const shield = (token: string): string =>
    token.startsWith('"') || Number.isSafeInteger(Number(token)) ? token : `"${MARK}${token}"`;
  return /\d{16}/.test(json) ? json.replace(STRING_OR_LONG, shield) : json;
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
