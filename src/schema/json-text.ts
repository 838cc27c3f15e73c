// JSON is kept as text wherever it passes through, because parsing rounds a 20-digit id and turns 1.10 into 1.1.
// These functions take text that is known to be valid.

const STRING = String.raw`"[^"\\]*(?:\\.[^"\\]*)*"`;

/** Puts the JSON on one line. `quote` writes out each string. */
export function compactJson(json: string, quote: (text: string) => string = JSON.stringify): string {
  return json.replace(new RegExp(`${STRING}|\\s+`, "g"), (token) => (token[0] === '"' ? quote(JSON.parse(token)) : ""));
}

/** Returns an object's members, with each value as the text of a spreadsheet cell. */
export function membersOf(json: string): Map<string, string> {
  const members = new Map<string, string>();
  let [depth, start] = [0, 0];
  let name: string | undefined;
  for (const { 0: token, index } of json.matchAll(new RegExp(`${STRING}|[[\\]{}:,]`, "g"))) {
    if (depth === 1 && name !== undefined && (token === "," || token === "}")) {
      members.set(name, cellOf(json.slice(start, index).trim()));
      name = undefined;
    } else if (depth === 1 && token === ":") start = index + 1;
    else if (depth === 1 && token[0] === '"') name ??= JSON.parse(token);
    if (token === "{" || token === "[") depth++;
    if (token === "}" || token === "]") depth--;
  }
  return members;
}

/** The first key that comes twice in one object, at any depth. */
export function repeatedKey(json: string): string | undefined {
  const open: Set<string>[] = [];
  for (const [token, text, colon] of json.matchAll(new RegExp(`(${STRING})(\\s*:)?|[{}]`, "g"))) {
    if (token === "{") open.push(new Set());
    if (token === "}") open.pop();
    if (!text || !colon) continue;
    const key: string = JSON.parse(text);
    if (open.at(-1)?.has(key)) return key;
    open.at(-1)?.add(key);
  }
  return undefined;
}

/** Gives the text of a cell: a string without its quotes, nothing for null, and any other value as JSON. */
export function cellOf(json: string): string {
  return json[0] === '"' ? JSON.parse(json) : json === "null" ? "" : json;
}
