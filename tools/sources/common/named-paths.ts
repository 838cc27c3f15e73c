import { isAbsolute } from "node:path";
import { fileURLToPath } from "node:url";
import { attempt } from "../../../src/contract/attempt.ts";
import type { Mention } from "../../../src/contract/tool.ts";

const MAX_PATH_LENGTH = 4096;
const PATH_KEY = /(path|file|filename|file_name|dir|directory|folder|ur[il]|source|src|target)s?$/i;

/**
 * The texts of an input that may name a file, so that a tool which declares no `file:` resource is judged too.
 * Under a key such as `path` a text counts by its name alone. Elsewhere it has to name a file, as `process.env` does not.
 */
export function namedPaths(input: unknown, folders: readonly string[]): Mention[] {
  const mentions: Mention[] = [];
  const pending: [key: string, value: unknown][] = [["", input]];
  for (const [key, value] of pending) {
    if (Array.isArray(value)) for (const item of value) pending.push([key, item]);
    else if (typeof value === "object" && value !== null)
      for (const entry of Object.entries(value)) pending.push(entry);
    const path = typeof value === "string" ? pathIn(value) : undefined;
    if (path === undefined) continue;
    const onlyIf = PATH_KEY.test(key) || path !== value ? undefined : "is-file";
    const paths = isAbsolute(path) || path.startsWith("~/") ? [path] : folders.map((folder) => `${folder}/${path}`);
    mentions.push(...paths.map((it): Mention => ({ path: it, onlyIf })));
  }
  return mentions;
}

function pathIn(text: string): string | undefined {
  if (text === "" || text.length > MAX_PATH_LENGTH || /[\0\n]/.test(text)) return undefined;
  if (!/^file:/i.test(text)) return /^[a-z][a-z\d+.-]*:\/\//i.test(text) ? undefined : text;
  return attempt(() => fileURLToPath(text)) ?? text.replace(/^file:(\/\/)?/i, "");
}
