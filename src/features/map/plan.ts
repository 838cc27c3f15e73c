import type { AgentOptions } from "../../agent/options.ts";
import { UsageError } from "../../contract/errors.ts";
import type { Warn } from "../../contract/event.ts";
import { answerFields } from "../../schema/output-format.ts";
import { shortDigest } from "../../workspace/digest.ts";
import { codecFor } from "../../workspace/text.ts";
import { readTable } from "./input.ts";
import { jsonlFormat, type OutputFormat } from "./output.ts";
import { sheetFormat } from "./output-sheet.ts";
import { inOtherShards, parseTemplate, type Row, rowsOf, type Shard, type Template } from "./rows.ts";
import type { Fingerprint } from "./state-log.ts";
import type { Table } from "./table.ts";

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

export interface MapPlan {
  readonly template: Template;
  readonly table: Table;
  readonly rows: readonly Row[];
  readonly isInOtherShard: (key: string) => boolean;
  readonly format: OutputFormat;
  /** The agent adds the model, which may come from the config. */
  readonly fingerprint: Omit<Fingerprint, "model">;
}

/** Reads and checks the template and the input. Nothing is started, written or paid for. */
export async function planMap(
  text: string,
  options: MapOptions,
  { schema, system, only = [], web }: AgentOptions,
  notify: Warn,
): Promise<MapPlan> {
  const { input, out, encoding, shard = { index: 1, count: 1 } } = options;
  const kind = /\.(jsonl|ndjson|csv|tsv)$/i.exec(out)?.[1]?.toLowerCase();
  if (!kind) throw new UsageError(`--out ${out} must end in .jsonl, .csv or .tsv, which chooses its format.`);
  const template = parseTemplate(text.replace(/\r\n/g, "\n"));
  const table = await readTable(input, template.names, { encoding, notify });
  const rows = rowsOf(table, template, shard);

  const format = kind.endsWith("sv")
    ? sheetFormat(table, {
        delimiter: kind === "csv" ? "," : "\t",
        properties: schema ? answerFields(schema.schema) : [],
        hasOthers: ["additionalProperties", "patternProperties", "anyOf", "oneOf"].some((it) => schema?.schema[it]),
        codecs: await Promise.all([undefined, ...(encoding ? [encoding] : [])].map((it) => codecFor(out, it))),
        notify,
      })
    : jsonlFormat(table);
  const fingerprint = {
    template: shortDigest([text.replace(/\r\n/g, "\n").normalize("NFC")]),
    schema: schema ? shortDigest([JSON.stringify(schema.schema)]) : "",
    shard: `${shard.index}/${shard.count}`,
    system: system ? shortDigest([system]) : "",
    tools: [...only, ...(web ? ["--web"] : [])].sort().join(),
    input: shortDigest(rows.map(({ record }) => JSON.stringify(record.cells))),
  };
  return { template, table, rows, format, fingerprint, isInOtherShard: inOtherShards(table, template, shard) };
}
