// JSON.parse rounds an integer of more than 53 bits, such as a chat service's id, to another one.

/** An escape, a quote, or an integer that may be too long for a double. */
const TOKEN = /\\.|"|(?<![\w.+-])-?[1-9]\d{15,}(?![\w.])/g;

/** Turns the long integers of JSON text into strings that begin with `mark`, so that parsing keeps every digit. */
export function quoteLongIntegers(json: string, mark = ""): string {
  if (!/\d{16}/.test(json)) return json;
  let quoted = "";
  let copied = 0;
  let isInString = false;
  for (const { 0: token, index } of json.matchAll(TOKEN)) {
    if (token === '"') isInString = !isInString;
    else if (!isInString && !Number.isSafeInteger(Number(token))) {
      quoted += `${json.slice(copied, index)}"${mark}${token}"`;
      copied = index + token.length;
    }
  }
  return quoted + json.slice(copied);
}

/** Whether a parsed value holds an integer that parsing may have rounded. */
export function hasRoundedInteger(value: unknown): boolean {
  if (typeof value === "number") return Number.isInteger(value) && !Number.isSafeInteger(value);
  return typeof value === "object" && value !== null && Object.values(value).some(hasRoundedInteger);
}
