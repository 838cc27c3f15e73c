import { createHash, type Hash } from "node:crypto";
import { readFileSync } from "node:fs";
import Papa from "papaparse";
import type { Warn } from "../../contract/event.ts";
import { cellOf, membersOf } from "../../schema/json-text.ts";
import { chunksOf } from "../../workspace/file-chunks.ts";
import { BOM, type Codec, decodeWhole, withoutBom } from "../../workspace/text.ts";
import type { EndRecord } from "./map-state.ts";
import type { OutputFormat } from "./output.ts";
import type { Row } from "./rows.ts";
import { type Table, uniqueNames } from "./table.ts";

const FORMULA = /^(\s*[=+\-@＝＋－＠]|[\t\r])/;
const NUMBER = /^[+-]?\d+([.,]\d+)*([eE][+-]?\d+)?%?$/;
const MAX_EXCEL_CELL_LENGTH = 32_767;

interface SheetOptions {
  readonly delimiter: string;
  /** The schema's properties, one for each column. Without any, the whole answer goes into one column. */
  readonly properties: readonly string[];
  /** Whether the answer may have other properties. Such an answer is also written whole in an extra column. */
  readonly hasOthers: boolean;
  /** The encodings in which the user may have saved the file again. */
  readonly codecs: readonly Codec[];
  readonly notify: Warn;
}

/** Writes CSV or TSV for Excel, which needs a BOM to read UTF-8, and CRLF line ends. */
export function sheetFormat({ columns }: Table, layout: SheetOptions): OutputFormat {
  const { delimiter, properties, hasOthers, codecs, notify } = layout;
  const added = properties.length > 0 ? [...properties, ...(hasOthers ? ["other"] : [])] : ["result"];
  const header = uniqueNames([...columns, ...added, "error"]).map(escapeFormula);
  const join = (cells: readonly string[]): string => `${cells.map(quoted).join(delimiter)}\r\n`;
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
      notify(`Row ${number} has a cell of more than 32,767 characters. It is written whole, but Excel cannot hold it.`);
    }
    return cells.map(escapeFormula);
  };

  return {
    write(results, put) {
      const [bytes, contents] = [createHash("sha256"), createHash("sha256")];
      const add = (cells: readonly string[], lead = ""): void => {
        const text = lead + join(cells);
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
      return written.has(bytes.digest("hex")) || resavedDigests(path, codecs).some((it) => written.has(it));
    },
  };
}

/** A leading apostrophe keeps a spreadsheet from taking the cell for a formula. */
const escapeFormula = (cell: string): string => (FORMULA.test(cell) && !NUMBER.test(cell) ? `'${cell}` : cell);

/** Every locale's separator is quoted, because Excel in that locale would start a new cell after it. */
const quoted = (cell: string): string => (/[",;\t\r\n]|^\s|\s$/.test(cell) ? `"${cell.replaceAll('"', '""')}"` : cell);

/**
 * Hashes a row, ignoring what a spreadsheet changes on saving: line ends, empty last cells and the case of booleans.
 */
function hashCells(hash: Hash, cells: readonly string[]): void {
  const kept = cells
    .slice(0, cells.findLastIndex(Boolean) + 1)
    .map((cell) => (/^(TRUE|FALSE)$/.test(cell) ? cell.toLowerCase() : cell.replace(/\r\n?/g, "\n")));
  if (kept.length > 0) hash.update(JSON.stringify(kept));
}

function resavedDigests(path: string, codecs: readonly Codec[]): string[] {
  return codecs.flatMap((codec) => {
    try {
      const text = withoutBom(decodeWhole(codec, readFileSync(path))).replace(/\r\n?/g, "\n");
      return [",", ";", "\t"].map((delimiter) => {
        const hash = createHash("sha256");
        Papa.parse<string[]>(text, { delimiter, step: ({ data }) => hashCells(hash, data) });
        return hash.digest("hex");
      });
    } catch {
      return [];
    }
  });
}
