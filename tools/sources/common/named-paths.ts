import { isAbsolute } from "node:path";
import { fileURLToPath } from "node:url";
import { attempt } from "../../../src/contract/attempt.ts";
import type { Mention } from "../../../src/contract/tool.ts";

const MAX_PATH_LENGTH = 4096;
const PATH_KEY = /(path|file|filename|file_name|dir|directory|folder|ur[il]|source|src|target)s?$/i;

/**
 * Finds the texts in an input that may name a file, so that the policy can guard secrets whatever the tool declares.
 * A text under a key such as `path` always counts. Any other text counts only if that file exists, so that the words
 * `process.env` are not taken for a secret.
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
