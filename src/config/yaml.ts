import { readFileSync, statSync } from "node:fs";
import { type Document, isAlias, isMap, isNode, isScalar, isSeq, LineCounter, parseDocument, visit } from "yaml";
import type * as z from "zod";
import { messageOf, tryParseJson, UsageError } from "../contract/errors.ts";
import { unwrapped, withoutComments } from "../contract/parse-json.ts";
import { keyOf, parseWithFaults } from "./faults.ts";

const MAX_BYTES = 2 ** 20;
const MAX_FAULTS = 10;
const HINTS: readonly [RegExp, string][] = [
  [/\u00a0/, " The line holds a no-break space; type a plain one."],
  [/^```/, " Remove the Markdown fence."],
  [/[^"'\s]\{\w+\}/, " In a [list], text that holds braces needs quotes."],
];

export function readConfigText(path: string): string {
  try {
    const stats = statSync(path);
    if (!stats.isFile()) throw new Error("it is not a regular file");
    if (stats.size > MAX_BYTES) throw new Error("it is larger than 1 MB");
    return new TextDecoder("utf-8", { fatal: true }).decode(readFileSync(path));
  } catch (error) {
    const why = error instanceof TypeError ? "save it as UTF-8" : messageOf(error);
    throw new UsageError(`${path} cannot be read: ${why}.`);
  }
}

export type KeyFault = { readonly path: readonly PropertyKey[]; readonly text: string };

/** A YAML or JSON file whose syntax is right. */
export interface YamlFile {
  readonly name: string;
  /** What was parsed: the file without a fence around it or JSON's comments. */
  readonly text: string;
  readonly document: Document;
  /** The file's name and the line that holds this key. */
  placeOf(path: readonly PropertyKey[]): string;
}

/** Parses YAML or JSON, and throws a UsageError for a fault in its syntax. Load this file with `import()`. */
export function readYaml(source: string, file: string): YamlFile {
  const text = withoutJsonComments(unwrapped(source));
  const lineCounter = new LineCounter();
  const document = parseDocument(text, { lineCounter, prettyErrors: false, merge: true, logLevel: "error" });
  const place = (offset: number): string => `${file}:${lineCounter.linePos(offset).line}`;
  const [broken] = [...document.errors, ...document.warnings];
  if (broken?.code === "RESOURCE_EXHAUSTION") throw new UsageError(`${file} is nested too deeply.`);
  if (broken) {
    const line = text.split("\n")[lineCounter.linePos(broken.pos[0]).line - 1] ?? "";
    const hint = HINTS.find(([sign]) => sign.test(line))?.[1] ?? "";
    throw new UsageError(`${place(broken.pos[0])}: ${broken.message}.${hint}\n  ${line.trim().slice(0, 200)}`);
  }

  keepWordsAsTyped(document);
  return { name: file, text, document, placeOf: (path) => place(locate(document, path).offset) };
}

/** Checks the file against a schema. Its error gives the near miss for a key that a `z.strictObject` does not know. */
export function checkYaml<T>(file: YamlFile, schema: z.ZodType<T>): T {
  const { success, data, faults } = parseWithFaults(schema, valueIn(file));
  if (success) return data;
  if (faults.filter(({ issue }) => coerce(file.document, issue)).length > 0) return checkYaml(file, schema);
  throw errorOf(file, faults);
}

/** The error that gives the line and the key of each fault, in the file's order. */
export function errorOf(file: YamlFile, faults: readonly KeyFault[]): UsageError {
  const lines = faults
    .map((fault) => ({ ...fault, offset: locate(file.document, fault.path).offset }))
    .sort((a, b) => a.offset - b.offset)
    .map(({ path, text }) => [file.placeOf(path), keyOf(path), text].filter(Boolean).join(": "));
  const more = lines.length > MAX_FAULTS ? [`… and ${lines.length - MAX_FAULTS} more.`] : [];
  return new UsageError([...lines.slice(0, MAX_FAULTS), ...more].join("\n"));
}

/** YAML reads JSON, but not its comments. In YAML itself, `//` is part of an address and must stay. */
function withoutJsonComments(text: string): string {
  const blanked = withoutComments(text);
  return /^\s*\{\s*"/.test(blanked) && tryParseJson(blanked.replace(/,(?=\s*[\]}])/g, "")) ? blanked : text;
}

/** A server's `command` may be a list. Its words become `args`, and a fault in those could not be traced back to them. */
function keepWordsAsTyped(document: Document): void {
  visit(document, {
    Pair(_, { key, value }, [, , top]) {
      const isServer = top && "key" in top && /^(mcp|mcpServers|servers)$/.test(String(top.key));
      if (!isServer || String(key) !== "command" || !isSeq(value)) return;
      for (const word of value.items) if (isScalar(word) && typeof word.value !== "string") word.value = word.source;
    },
  });
}

export function valueIn({ document, name }: YamlFile): unknown {
  try {
    return document.toJS() ?? {};
  } catch (error) {
    throw new UsageError(`${name}: ${messageOf(error)}`);
  }
}

/** Converts a scalar to the type that the schema wants, where its meaning is clear. Returns whether it did. */
function coerce(document: Document, issue: z.core.$ZodIssue): boolean {
  if (issue.code !== "invalid_type" || issue.input === undefined) return false;
  const { node, parent } = locate(document, issue.path);
  if (!isScalar(node)) return false;
  const { value } = node;
  const { expected } = issue;
  const key = issue.path.at(-1);
  // A key whose entries are all commented out has the value null, and counts as absent.
  if (value === null && isMap(parent) && /^(array|object|record)$/.test(expected)) return parent.delete(key);
  if (expected === "array" && isMap(parent) && key !== "run" && isOneItem(value)) {
    const pair = parent.items.find((it) => it.value === node);
    if (pair) pair.value = document.createNode([node]);
    return pair !== undefined;
  }
  // `0755` and `1.10` stay as they were typed.
  if (expected === "string" && typeof value !== "string") node.value = node.source ?? "";
  else if (expected === "number" && typeof value === "string" && /^\d+(\.\d+)?$/.test(value))
    node.value = Number(value);
  else if (expected === "boolean" && /^(true|yes|on)$/i.test(String(value))) node.value = true;
  else if (expected === "boolean" && /^(false|no|off)$/i.test(String(value))) node.value = false;
  else return false;
  return true;
}

/** A text may stand for a list of one, unless a comma or a space, outside a rule's parentheses, makes it several. */
const isOneItem = (value: unknown): boolean => typeof value === "string" && /^[^\s,()]+(\([^()]*\))?$/.test(value);

/** The node at a path, and where its key is written. If the path is missing, the offset is that of its nearest parent. */
function locate(document: Document, path: readonly PropertyKey[]): { node: unknown; parent: unknown; offset: number } {
  let node: unknown = document.contents;
  let parent: unknown;
  let offset = 0;
  for (const part of path) {
    parent = node;
    const pair = isMap(parent) ? pairIn(document, parent, String(part)) : undefined;
    node = isSeq(parent) ? parent.items[Number(part)] : pair?.value;
    const written = pair?.key ?? node;
    if (isNode(written)) offset = written.range?.[0] ?? offset;
    if (isAlias(node)) node = node.resolve(document);
  }
  return { node, parent, offset };
}

function pairIn(document: Document, map: unknown, name: string): { key: unknown; value: unknown } | undefined {
  if (isAlias(map)) return pairIn(document, map.resolve(document), name);
  if (!isMap(map)) return undefined;
  const named = (wanted: string) => map.items.find(({ key }) => isScalar(key) && key.source === wanted);
  return named(name) ?? pairIn(document, named("<<")?.value, name);
}
