import { createHash, type Hash } from "node:crypto";
import { closeSync, openSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import Papa from "papaparse";
import { attempt, messageOf, UsageError } from "../../contract/errors.ts";
import type { Warn } from "../../contract/event.ts";
import type { JsonSchema } from "../../contract/tool.ts";
import { NO_USAGE } from "../../contract/usage.ts";
import { cellOf, compactJson, membersOf } from "../../schema/json-text.ts";
import { answerFields } from "../../schema/output-format.ts";
import { shortDigest } from "../../workspace/digest.ts";
import { chunksOf, linesOf } from "../../workspace/file-chunks.ts";
import { replaceFile } from "../../workspace/replace-file.ts";
import { BOM, type Codec, codecFor, decodeWhole, withoutBom } from "../../workspace/text.ts";
import type { MapPlan, Row } from "./plan.ts";
import type { EndRecord, MapState, RowResult } from "./state.ts";
import { uniqueNames } from "./table.ts";

/** How results are laid out in the output file. */
interface OutputFormat {
  /** Writes the whole file, and returns the digests by which `isOwn` will recognise it. */
  write(results: Iterable<readonly [Row, EndRecord]>, put: (text: string) => void): string[];
  /** Formats one row to be appended, with its digest. A format without this is rewritten whole from time to time. */
  line?(row: Row, end: EndRecord): { readonly text: string; readonly digest: string };
  /** Whether all that the file holds came from this job, so that replacing it loses nothing. */
  isOwn(path: string, state: MapState): boolean;
}

const BUFFER_LENGTH = 2 ** 16;
/** A file that is written whole is refreshed this often at most, and takes no more than this share of the time. */
const REFRESH_MS = 5000;
const REFRESH_SHARE = 0.02;

/** The output file is a view of the job's state. A result is written to it only after the state file has that result. */
export class OutputFile {
  readonly #path: string;
  readonly #format: OutputFormat;
  readonly #plan: MapPlan;
  readonly #state: MapState;
  #descriptor: number | undefined;
  #refreshAt = 0;
  #refreshing: Promise<void> | undefined;

  constructor(path: string, format: OutputFormat, plan: MapPlan, state: MapState) {
    this.#path = path;
    this.#format = format;
    this.#plan = plan;
    this.#state = state;
  }

  /** Throws unless the file is absent or empty, or could be written again from the job's state. */
  checkOwn(): void {
    const stats = statSync(this.#path, { throwIfNoEntry: false });
    if (!stats || (stats.isFile() && (stats.size === 0 || this.#format.isOwn(this.#path, this.#state)))) return;
    const [name, stateName] = [this.#plan.options.out, basename(this.#state.path)];
    throw new UsageError(
      this.#state.fingerprint
        ? `${name} has changed since map wrote it, so it is left alone. Rename or delete it and run this again: the finished rows are in ${stateName}, and are written out anew at no cost.`
        : `${name} exists and is not the output of this job (there is no ${stateName} for it), so it is left alone. Choose another --out, or delete it.`,
    );
  }

  /** Writes the earlier results, without the rows that are about to run, so that no row is in the file twice. */
  async open(todo: readonly Row[]): Promise<void> {
    await this.#replace(new Set(todo));
    if (this.#format.line) this.#descriptor = openSync(this.#path, "a");
  }

  /** Records the row's end in the job's state, and resolves when that record is on the disk. */
  async add(row: Row, verdict: RowResult): Promise<void> {
    const usage = this.#state.rows.get(row.key)?.usage ?? NO_USAGE;
    const end: EndRecord = { type: "end", key: row.key, row: row.number, verdict, usage };
    this.#state.record(end);
    const line = this.#format.line?.(row, end);
    await this.#state.commit(line && { type: "wrote", digests: [line.digest] });
    if (line && this.#descriptor !== undefined) writeFileSync(this.#descriptor, line.text);
    else if (performance.now() >= this.#refreshAt) {
      this.#refreshAt = Infinity;
      // An error is ignored here, because the last write in `close` will meet it again and report it.
      this.#refreshing = this.#replace().catch(() => {});
    }
  }

  async close(): Promise<void> {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    await this.#refreshing;
    await this.#replace();
  }

  async #replace(without?: ReadonlySet<Row>): Promise<void> {
    const began = performance.now();
    const fill = async (put: (bytes: Buffer) => void): Promise<void> => {
      // Many short texts are gathered into few writes.
      let held = "";
      const digests = this.#format.write(this.#results(without), (text) => {
        held += text;
        if (held.length < BUFFER_LENGTH) return;
        put(Buffer.from(held));
        held = "";
      });
      put(Buffer.from(held));
      const fresh = digests.filter((it) => !this.#state.written.has(it));
      await this.#state.commit(fresh.length > 0 ? { type: "wrote", digests: fresh } : undefined);
    };
    await replaceFile(this.#path, fill, { check: () => this.checkOwn() }).catch((error) => {
      if (error instanceof UsageError || error === this.#state.failure) throw error;
      const { out } = this.#plan.options;
      throw new Error(`Cannot write ${out} (${messageOf(error)}). No result is lost: fix that and run this again.`);
    });
    const now = performance.now();
    this.#refreshAt = now + Math.max(REFRESH_MS, (now - began) / REFRESH_SHARE);
  }

  *#results(without?: ReadonlySet<Row>): Generator<readonly [Row, EndRecord]> {
    for (const row of this.#plan.rows) {
      const end = without?.has(row) ? undefined : this.#state.endOf(row.key);
      if (end) yield [row, end];
    }
  }
}

export function jsonlFormat({ table: { columns } }: MapPlan): OutputFormat {
  const line = ({ number, record }: Row, { verdict, usage }: EndRecord): { text: string; digest: string } => {
    const member = (column: string, index: number): string =>
      `${JSON.stringify(column)}:${JSON.stringify(record.cells[index] ?? "")}`;
    const input = record.json ? compactJson(record.json) : `{${columns.map(member).join()}}`;
    const outcome = "json" in verdict ? `"result":${verdict.json}` : `"error":${JSON.stringify(verdict.error)}`;
    const rest = JSON.stringify({ sources: "json" in verdict ? verdict.sources : undefined, usage }).slice(1, -1);
    const text = `{"row":${number},"input":${input},${outcome},${rest}}\n`;
    return { text, digest: lineDigest(text) ?? "" };
  };
  return {
    line,
    write(results, put) {
      return Array.from(results, ([row, end]) => {
        const { text, digest } = line(row, end);
        put(text);
        return digest;
      });
    },
    isOwn(path, { written, fingerprint }) {
      for (const bytes of linesOf(path)) {
        const text = bytes.toString().trim();
        const digest = lineDigest(text);
        const isTorn = digest === undefined && bytes.at(-1) !== 0x0a && '{"row":'.startsWith(text.slice(0, 7));
        if (text && !(digest ? written.has(digest) : isTorn && fingerprint)) return false;
      }
      return true;
    },
  };
}

/** Returns a digest of the line's JSON value that ignores spacing, or undefined if the line is not JSON. */
function lineDigest(line: string): string | undefined {
  return attempt(() => shortDigest([JSON.stringify(JSON.parse(line))]));
}

const FORMULA = /^(\s*[=+\-@＝＋－＠]|[\t\r])/;
const NUMBER = /^[+-]?\d+([.,]\d+)*([eE][+-]?\d+)?%?$/;
const MAX_EXCEL_CELL_LENGTH = 32_767;

/** Writes CSV or TSV for Excel, which needs a BOM to read UTF-8, and CRLF line ends. */
export async function sheetFormat(plan: MapPlan, schema: JsonSchema | undefined, warn: Warn): Promise<OutputFormat> {
  const { out, encoding } = plan.options;
  const { columns } = plan.table;
  const delimiter = /\.csv$/i.test(out) ? "," : "\t";
  // The user may have saved the file again in the input's encoding.
  const codecs = [await codecFor(out), ...(encoding ? [await codecFor(out, encoding)] : [])];
  // Each of the schema's properties has a column. An answer that has others too is also written whole.
  const properties = schema ? answerFields(schema) : [];
  const hasOthers = ["additionalProperties", "patternProperties", "anyOf", "oneOf"].some((it) => schema?.[it]);
  const added = properties.length > 0 ? [...properties, ...(hasOthers ? ["other"] : [])] : ["result"];
  const header = uniqueNames([...columns, ...added, "error"]).map(escapeFormula);
  let hasWarned = false;

  const answerCells = (json: string): string[] => {
    if (properties.length === 0) return [cellOf(json)];
    const members = membersOf(json[0] === "{" ? json : "{}");
    const cells = properties.map((name) => members.get(name) ?? "");
    const isListed = json[0] === "{" && [...members.keys()].every((name) => properties.includes(name));
    return hasOthers ? [...cells, isListed ? "" : json] : cells;
  };
  const cellsOf = ({ number, record }: Row, { verdict }: EndRecord): string[] => {
    const outcome = "json" in verdict ? [...answerCells(verdict.json), ""] : [...added.map(() => ""), verdict.error];
    const cells = [...columns.map((_, index) => record.cells[index] ?? ""), ...outcome];
    if (!hasWarned && cells.some(({ length }) => length > MAX_EXCEL_CELL_LENGTH)) {
      hasWarned = true;
      warn(`Row ${number} has a cell of more than 32,767 characters. It is written whole, but Excel cannot hold it.`);
    }
    return cells.map(escapeFormula);
  };

  return {
    write(results, put) {
      const [bytes, contents] = [createHash("sha256"), createHash("sha256")];
      const add = (cells: readonly string[], lead = ""): void => {
        const text = `${lead}${cells.map(quoted).join(delimiter)}\r\n`;
        put(text);
        bytes.update(text);
        hashCells(contents, cells);
      };
      add(header, BOM);
      for (const [row, end] of results) add(cellsOf(row, end));
      return [bytes.digest("hex"), contents.digest("hex")];
    },
    isOwn(path, { written }) {
      if (written.size === 0) return false;
      const bytes = createHash("sha256");
      for (const chunk of chunksOf(path)) bytes.update(chunk);
      if (written.has(bytes.digest("hex"))) return true;
      return codecs.some((codec) => attempt(() => resavedDigests(path, codec))?.some((it) => written.has(it)));
    },
  };
}

/** A leading apostrophe keeps a spreadsheet from taking the cell for a formula. */
const escapeFormula = (cell: string): string => (FORMULA.test(cell) && !NUMBER.test(cell) ? `'${cell}` : cell);

/** Every locale's separator is quoted, because Excel in that locale would start a new cell after it. */
const quoted = (cell: string): string => (/[",;\t\r\n]|^\s|\s$/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);

/** Hashes a row, ignoring what a spreadsheet changes on saving: line ends, empty last cells and the case of booleans. */
function hashCells(hash: Hash, cells: readonly string[]): void {
  const kept = cells
    .slice(0, cells.findLastIndex(Boolean) + 1)
    .map((cell) => (/^(TRUE|FALSE)$/.test(cell) ? cell.toLowerCase() : cell.replace(/\r\n?/g, "\n")));
  if (kept.length > 0) hash.update(JSON.stringify(kept));
}

function resavedDigests(path: string, codec: Codec): string[] {
  const text = withoutBom(decodeWhole(codec, readFileSync(path))).replace(/\r\n?/g, "\n");
  return [",", ";", "\t"].map((delimiter) => {
    const hash = createHash("sha256");
    Papa.parse<string[]>(text, { delimiter, step: ({ data }) => hashCells(hash, data) });
    return hash.digest("hex");
  });
}
