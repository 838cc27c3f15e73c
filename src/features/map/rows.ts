import { shortDigest } from "../../workspace/digest.ts";
import type { InputRecord, Table } from "./table.ts";
import type { Template } from "./template.ts";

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
