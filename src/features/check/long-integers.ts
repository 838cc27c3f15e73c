/** An escape, a quote, or an integer that may be too long for a double, such as a chat service's id. */
const TOKEN = /\\.|"|(?<![\w.+-])-?[1-9]\d{15,}(?![\w.])/g;
const MARK = "parallel-agent-integer:";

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

/** Undoes `shieldIntegers`, even inside a value that a repair has turned into text with escaped quotes. */
export const unshieldIntegers = (json: string): string =>
  json.replace(new RegExp(`(\\\\?")${MARK}(-?\\d+)\\1`, "g"), "$2");
