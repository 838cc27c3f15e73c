// A server's own search runs without a question, and knows nothing of secrets or of the user's deny rules.
import { readFileSync, statSync } from "node:fs";
import { resolve } from "node:path";
import type { CallToolResult } from "@modelcontextprotocol/client";
import { attempt } from "../../../src/contract/errors.ts";
import { isRecord } from "../../../src/contract/json.ts";
import type { ToolContext } from "../../../src/contract/tool.ts";
import { isFile, leadsToFolder } from "../../../src/workspace/files.ts";
import { displayPath, expandHome, identify } from "../../../src/workspace/identity.ts";

const WORD = /[^\s:"'`,;()[\]<>\\]+/g;
/** A shorter line, such as a brace, holds no secret and would be found everywhere. */
const MIN_LINE_LENGTH = 8;
const MAX_FILE_BYTES = 2 ** 20;
const MAX_FOLDERS = 5;

/** Where a search's result names a file that `search_files` would leave out, that file's lines are hidden in it. */
export function hideSecrets(result: CallToolResult, input: object, cwd: string, context: ToolContext): CallToolResult {
  const named = Object.values(input)
    .flat()
    .flatMap((it) => (typeof it === "string" ? resolve(cwd, expandHome(it)) : []));
  // A call that names a file is no search, and the policy has judged it already.
  if (named.some(isFile) && !named.some(leadsToFolder)) return result;
  const folders = new Set([context.root, cwd, ...named.filter(leadsToFolder).slice(0, MAX_FOLDERS)]);
  const words = new Set<string>();
  mapTexts([result.content.filter(({ type }) => type === "text"), result.structuredContent], (text) => {
    for (const [word] of text.matchAll(WORD)) if (/[a-z]/i.test(word) && /[./_]/.test(word)) words.add(word);
    return text;
  });
  const files = [...words].flatMap((word) => [...folders].map((folder) => resolve(folder, word))).filter(isFile);
  const reals = new Set(files.map((path) => identify("/", path).real));
  const secrets = [...reals].filter((real) => !context.maySearch(real) && !named.includes(real));
  if (secrets.length === 0) return result;

  const quoted = new Set<string>();
  const lines = secrets.map((real) => ({ real, lines: linesOf(real) }));
  const hide = (text: string): string => {
    let rest = text;
    for (const secret of lines) {
      for (const line of secret.lines.filter((it) => rest.includes(it))) {
        rest = rest.replaceAll(line, "[hidden]");
        quoted.add(displayPath(context.root, secret.real));
      }
    }
    return rest;
  };
  const structuredContent = mapTexts(result.structuredContent, hide);
  const content = result.content.map((block) => (block.type === "text" ? { ...block, text: hide(block.text) } : block));
  if (quoted.size === 0) return result;
  const text = `[Lines of ${[...quoted].join(", ")} are hidden. To see such a file, ask for it by its path.]`;
  return { ...result, structuredContent, content: [...content, { type: "text", text }] };
}

/** Each line as it is, and as it would stand inside JSON. */
function linesOf(real: string): string[] {
  const text = attempt(() => (statSync(real).size <= MAX_FILE_BYTES ? readFileSync(real, "utf8") : "")) ?? "";
  const lines = text
    .split("\n")
    .map((line) => line.trim())
    .filter(({ length }) => length >= MIN_LINE_LENGTH);
  return [...new Set(lines.flatMap((line) => [line, JSON.stringify(line).slice(1, -1)]))];
}

function mapTexts(value: unknown, change: (text: string) => string): unknown {
  if (typeof value === "string") return change(value);
  if (Array.isArray(value)) return value.map((item) => mapTexts(item, change));
  if (!isRecord(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([key, inner]) => [key, mapTexts(inner, change)]));
}
