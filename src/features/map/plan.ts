import { UsageError } from "../../contract/errors.ts";
import type { Warn } from "../../contract/event.ts";
import { shortDigest } from "../../workspace/digest.ts";
import { readTable } from "./input.ts";
import type { InputRecord, Table } from "./table.ts";

/** The options of a job, apart from its template and the options of its agent. */
export interface MapOptions {
  readonly input: string;
  readonly out: string;
  readonly encoding?: string;
  /** How many rows run at once. */
  readonly jobs?: number;
  readonly limit?: number;
  readonly shard?: Shard;
  readonly batchApi?: boolean;
  readonly quiet?: boolean;
  readonly restart?: boolean;
  readonly keepFinished?: boolean;
  readonly retryUncertain?: boolean;
  readonly dropMissingBatches?: boolean;
}

/** Shard `index` of `count`, from 1. */
export interface Shard {
  readonly index: number;
  readonly count: number;
}

export interface Row {
  /** The row's position in the input, counted from 1. */
  readonly number: number;
  /** A digest of the row's prompt, so the row keeps its result when the input is sorted, extended or saved again. */
  readonly key: string;
  readonly record: InputRecord;
}

export interface MapPlan {
  readonly options: MapOptions;
  readonly template: Template;
  readonly table: Table;
  readonly shard: Shard;
  /** The rows of this shard. */
  readonly rows: readonly Row[];
}

/** Reads and checks the template and the input. Nothing is started, written or paid for. */
export async function planMap(text: string, options: MapOptions, warn: Warn): Promise<MapPlan> {
  const { input, out, encoding, shard = { index: 1, count: 1 } } = options;
  if (!/\.(jsonl|ndjson|csv|tsv)$/i.test(out))
    throw new UsageError(`--out ${out} must end in .jsonl, .csv or .tsv, which chooses its format.`);
  const template = parseTemplate(text.replace(/\r\n/g, "\n"));
  const table = await readTable(input, template.names, { encoding, notify: warn });
  return { options, template, table, shard, rows: rowsOf(table, template, (number) => isInShard(number, shard)) };
}

/** Rows are assigned to the shards round-robin, so rows added at the end move no others. */
export const isInShard = (number: number, { index, count }: Shard): boolean => (number - 1) % count === index - 1;

export function rowsOf(table: Table, template: Template, isWanted: (number: number) => boolean): Row[] {
  const repeats = new Map<string, number>();
  return table.records.flatMap((record, at) => {
    if (!isWanted(at + 1)) return [];
    const prompt = shortDigest([template.fill(table, record).normalize("NFC")]);
    const repeat = repeats.get(prompt) ?? 0;
    repeats.set(prompt, repeat + 1);
    return { number: at + 1, key: repeat === 0 ? prompt : `${prompt}.${repeat}`, record };
  });
}

/** `{{name}}` is the text `{name}`. Braces around quotes or line ends, as in a JSON example, are text too. */
const BRACES = /\{(\{[^{}"\n]+\})\}|\{[^\S\n]*([^{}"\s][^{}"\n]*)\}/g;
/** No model caches fewer than 512 tokens. */
const MIN_CACHED_BYTES = 1500;

interface Template {
  readonly text: string;
  /** The columns that it names, as they were typed. */
  readonly names: readonly string[];
  /** The whole lines that every prompt starts with, if they are long enough to be cached. */
  readonly opening?: string;
  /** Makes a record's prompt. A value is never searched for placeholders itself. */
  fill(table: Table, record: InputRecord): string;
}

export function parseTemplate(text: string): Template {
  const placeholders = [...text.matchAll(BRACES)].flatMap(({ 2: name, index }) => (name ? { name, index } : []));
  if (!placeholders[0])
    throw new UsageError(
      'The template names no column, so every row would get the same prompt. Put one in single braces, as in "Translate: {text}", or {line} for plain lines.',
    );
  const names = [...new Set(placeholders.map(({ name }) => name))];
  const start = text.slice(0, placeholders[0].index).replace(BRACES, "$1");
  const opening = start.slice(0, Math.max(0, start.lastIndexOf("\n")));
  const fill: Template["fill"] = ({ used }, { cells }) => {
    const values = used.map((column) => cells[column] ?? "");
    return text.replace(BRACES, (_, escaped, name) => escaped ?? values[names.indexOf(name)]);
  };
  return { text, names, fill, opening: Buffer.byteLength(opening.trim()) >= MIN_CACHED_BYTES ? opening : undefined };
}
