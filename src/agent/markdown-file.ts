// Reads the Markdown files that people write for an agent: instructions, skills and commands.
import { readFileSync } from "node:fs";
import { messageOf, tryParseJson } from "../contract/errors.ts";
import { codecFor, decodeWhole, EncodingError, withoutBom } from "../workspace/text.ts";

/** A file's text, with no byte-order mark and with `\n` at the end of each line. */
export async function readMarkdown(real: string): Promise<string> {
  try {
    return withoutBom(decodeWhole(await codecFor("it"), readFileSync(real))).replace(/\r\n?/g, "\n");
  } catch (error) {
    throw error instanceof EncodingError ? new Error(`${error.fault} Save it as UTF-8.`) : error;
  }
}

/** Something is wrong on one line of a file. */
export class LineError extends Error {
  readonly line: number;

  constructor(line: number, message: string) {
    super(message);
    this.line = line;
  }
}

/** The warning about a file that cannot be used. */
export function leftOut(path: string, error: unknown): string {
  return `${path}${error instanceof LineError ? `:${error.line}` : ""} is left out: ${messageOf(error)}`;
}

/** One key of the front matter, and its value as it was typed. */
interface Entry {
  readonly line: number;
  readonly lines: string[];
}

const KEY = /^["']?([A-Za-z_$\u00c0-\ud7ff][\w.\u00c0-\ud7ff-]*)["']?[ \t]*:(.*)$/s;
/** How a quoted text, a block of text or a list begins. */
const YAML_SYNTAX = /^(?:["'[{]|[|>][-+\d]*[ \t]*(?:#.*)?(?:\n|$)|- )/;
/** A value such as `[Beta] Reviews code` or `"Done" means tested` only begins like YAML. */
const CLOSED_OPENING = /^(?:".*"|'.*'|\[.*\]|\{.*\})/;

/**
 * The `key: value` lines between two `---` lines at the top of a file. They are meant to be YAML, but many published
 * files have a colon or a `#` in an unquoted description. So such a value is taken as it was typed, and only the
 * values that are asked for are parsed at all.
 */
export class FrontMatter {
  /** The text after the front matter. */
  readonly body: string;
  readonly #entries = new Map<string, Entry>();

  constructor(text: string) {
    const opening = /^\s*---[ \t]*\n/.exec(text)?.[0] ?? "";
    const rest = text.slice(opening.length);
    this.body = rest;
    if (!opening) return;
    const firstLine = opening.split("\n").length;
    const closing = /^(?:---|\.\.\.)[ \t]*$/m.exec(rest);
    if (!closing) throw new LineError(firstLine - 1, "the front matter that begins here has no closing --- line.");
    this.body = rest.slice(closing.index + closing[0].length);

    const lines = rest.slice(0, closing.index).split("\n");
    const indent = lines.find((line) => line.trim())?.match(/^[ \t]*/)?.[0] ?? "";
    let entry: Entry | undefined;
    for (const [index, indented] of lines.entries()) {
      const line = indented.startsWith(indent) ? indented.slice(indent.length) : indented;
      const [, key, value = ""] = KEY.exec(line) ?? [];
      if (key) {
        const name = key.toLowerCase().replaceAll("_", "-");
        if (this.#entries.has(name)) throw new LineError(firstLine + index, `${key} is given twice.`);
        entry = { line: firstLine + index, lines: [value] };
        this.#entries.set(name, entry);
      } else if (entry && /^(\s|[-\]}]|$)/.test(line)) entry.lines.push(line);
      else if (!/^\s*(#|$)/.test(line))
        throw new LineError(firstLine + index, "expected key: value. Indent a line that continues the one above.");
    }
  }

  /** A value on one line. A list becomes its items with spaces between them. It is empty if the key is absent. */
  async text(key: string): Promise<string> {
    const entry = this.#entries.get(key);
    if (!entry) return "";
    const typed = this.asTyped(key);
    const source = entry.lines.join("\n");
    const value = YAML_SYNTAX.test(source.trimStart()) ? await parseValue(key, source, entry.line) : typed;
    const isText = [value].flat().every((item) => typeof item === "string");
    return isText ? oneLine([value].flat().join(" ")) : typed;
  }

  /** The words of a list, in any of YAML's forms for one. */
  words(key: string): string[] {
    const lines = this.#entries.get(key)?.lines ?? [];
    return lines.flatMap((line) => line.replace(/(^|\s)#.*/, "").split(/[\s,"'[\]]+/));
  }

  asTyped(key: string): string {
    return oneLine(this.#entries.get(key)?.lines.join(" ") ?? "");
  }

  /** A value that cannot be read is an error, since a guess could let the model start what only the user may. */
  flag(key: string): boolean | undefined {
    const word = this.asTyped(key).replace(/(^|\s)#.*|["']/g, "");
    if (/^(true|yes|on|1)$/i.test(word)) return true;
    if (/^(false|no|off|0)$/i.test(word)) return false;
    if (word) throw new LineError(this.#entries.get(key)?.line ?? 1, `${key} has to be true or false.`);
    return undefined;
  }
}

async function parseValue(key: string, source: string, line: number): Promise<unknown> {
  // Loading the parser takes longer than reading fifty skills, and the usual forms of a description do not need it.
  if (/^\s*[|>]/.test(source)) return source.replace(/^\s*[|>].*/, "");
  const quoted = /^\s*'((?:[^']|'')*)'\s*$/.exec(source)?.[1]?.replaceAll("''", "'") ?? tryParseJson(oneLine(source));
  if (typeof quoted === "string") return quoted;
  // In the library, a CommonJS package that import() loads has only its default export.
  const { parse } = (await import("yaml")).default;
  try {
    return parse(`value: ${source.replace(/^\t+/gm, "  ").trimEnd()}`, { schema: "failsafe", logLevel: "error" }).value;
  } catch (error) {
    if (CLOSED_OPENING.test(source.trimStart())) return source;
    const [reason] = messageOf(error).split(" at line ");
    throw new LineError(line, `${key} is not valid YAML. ${reason}.`);
  }
}

const oneLine = (text: string): string => text.replace(/[\s\u0085]+/g, " ").trim();
