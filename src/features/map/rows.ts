import { UsageError } from "../../contract/errors.ts";
import { shortDigest } from "../../workspace/digest.ts";
import type { InputRecord, Table } from "./table.ts";

export interface Row {
  /** The row's position in the input, counted from 1. */
  readonly number: number;
  /** A digest of the row's prompt, so the row keeps its result when the input is sorted, extended or saved again. */
  readonly key: string;
  readonly record: InputRecord;
}

/** Shard `index` of `count`, from 1. */
export interface Shard {
  readonly index: number;
  readonly count: number;
}

/** Rows are assigned to the shards round-robin, so rows added at the end move no others. */
export function rowsOf(table: Table, template: Template, { index, count }: Shard): Row[] {
  const repeats = new Map<string, number>();
  return table.records.flatMap((record, at) => {
    if (at % count !== index - 1) return [];
    const prompt = promptDigest(table, template, record);
    const repeat = repeats.get(prompt) ?? 0;
    repeats.set(prompt, repeat + 1);
    return { number: at + 1, key: repeat === 0 ? prompt : `${prompt}.${repeat}`, record };
  });
}

/** Tells whether the input has the prompt of a row's key in some other shard. */
export function inOtherShards(table: Table, template: Template, { index, count }: Shard): (key: string) => boolean {
  let others: Set<string> | undefined;
  return (key) => {
    others ??= new Set(
      table.records.flatMap((record, at) => (at % count === index - 1 ? [] : promptDigest(table, template, record))),
    );
    return others.has(key.replace(/\.\d+$/, ""));
  };
}

export function promptOf({ used }: Table, template: Template, { cells }: InputRecord): string {
  return template.fill(used.map((column) => cells[column] ?? ""));
}

const promptDigest = (table: Table, template: Template, record: InputRecord): string =>
  shortDigest([promptOf(table, template, record).normalize("NFC")]);

/** `{{name}}` is the text `{name}`. Braces around quotes or line ends, as in a JSON example, are text too. */
const BRACES = /\{(\{[^{}"\n]+\})\}|\{\s*?([^{}"\s][^{}"\n]*)\}/g;

export interface Template {
  /** The columns that it names, as they were typed. */
  readonly names: readonly string[];
  /** The whole lines that every prompt starts with. */
  readonly opening: string;
  /** `values` match `names`. A value is never searched for placeholders itself. */
  fill(values: readonly string[]): string;
}

export function parseTemplate(text: string): Template {
  const names: string[] = [];
  const parts: (string | number)[] = [];
  let [literal, end] = ["", 0];
  for (const { 0: whole, 1: escaped, 2: name, index } of text.matchAll(BRACES)) {
    literal += text.slice(end, index);
    end = index + whole.length;
    if (name === undefined || whole.includes("\n")) literal += escaped ?? whole;
    else {
      if (!names.includes(name)) names.push(name);
      parts.push(literal, names.indexOf(name));
      literal = "";
    }
  }
  parts.push(literal + text.slice(end));
  if (names.length === 0) {
    throw new UsageError(
      'The template names no column, so every row would get the same prompt. Put one in single braces, as in "Translate: {text}", or {line} for plain lines.',
    );
  }
  const first = String(parts[0]);
  return {
    names,
    opening: first.slice(0, Math.max(0, first.lastIndexOf("\n"))),
    fill: (values) => parts.map((part) => (typeof part === "string" ? part : values[part])).join(""),
  };
}
