import { UsageError } from "../../contract/errors.ts";
import { digest } from "../../map/digest.ts";
import { readTable } from "../../map/input.ts";
import type { OutputFormat } from "../../map/output-format.ts";
import { jsonlFormat } from "../../map/output-jsonl.ts";
import { sheetFormat } from "../../map/output-sheet.ts";
import { inOtherShards, type Row, rowsOf } from "../../map/rows.ts";
import type { Recipe } from "../../map/state-records.ts";
import type { Table } from "../../map/table.ts";
import { parseTemplate, type Template } from "../../map/template.ts";
import { answerFields } from "../../schema/output-format.ts";
import { codecFor } from "../../workspace/text.ts";
import type { MapFlags } from "../arguments/bulk.ts";
import type { Settings } from "../settings.ts";
import type { UserSchema } from "../shape.ts";

export interface Plan {
  readonly template: Template;
  readonly table: Table;
  readonly rows: readonly Row[];
  readonly isInOtherShard: (key: string) => boolean;
  readonly format: OutputFormat;
  readonly recipe: Recipe;
  readonly schema?: UserSchema;
}

/** Reads and checks all that the user has handed over. Nothing is started, written or spent. */
export async function planOf(
  text: string,
  flags: MapFlags,
  settings: Settings,
  tell: (text: string) => void,
): Promise<Plan> {
  const { input, out, encoding, shard = { index: 1, count: 1 } } = flags;
  const kind = /\.(jsonl|ndjson|csv|tsv)$/i.exec(out)?.[1]?.toLowerCase();
  if (!kind) throw new UsageError(`--out ${out} must end in .jsonl, .csv or .tsv, which chooses its format.`);
  const template = parseTemplate(text.replace(/\r\n/g, "\n"));
  const schema = flags.schema ? await (await import("../schema-file.ts")).readSchema(flags.schema) : undefined;
  const table = await readTable(input, template.names, { encoding, tell });
  const rows = rowsOf(table, template, shard);

  const format = kind.endsWith("sv")
    ? sheetFormat(table, {
        delimiter: kind === "csv" ? "," : "\t",
        properties: schema ? answerFields(schema.schema) : [],
        hasOthers: ["additionalProperties", "patternProperties", "anyOf", "oneOf"].some((it) => schema?.schema[it]),
        codecs: await Promise.all([undefined, ...(encoding ? [encoding] : [])].map((it) => codecFor(out, it))),
        tell,
      })
    : jsonlFormat(table);
  const recipe: Recipe = {
    template: digest([text.replace(/\r\n/g, "\n").normalize("NFC")]),
    schema: schema ? digest([JSON.stringify(schema.schema)]) : "",
    shard: `${shard.index}/${shard.count}`,
    model: settings.choices.model,
    system: flags.system ? digest([flags.system]) : "",
    tools: [...(flags.tools ?? []), ...(flags.web ? ["--web"] : [])].sort().join(),
    input: digest(rows.map(({ record }) => JSON.stringify(record.cells))),
  };
  return { template, table, rows, format, recipe, schema, isInOtherShard: inOtherShards(table, template, shard) };
}
