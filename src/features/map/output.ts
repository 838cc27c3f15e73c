import { closeSync, openSync, statSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { attempt, messageOf, UsageError } from "../../contract/errors.ts";
import { compactJson } from "../../schema/json-text.ts";
import { shortDigest } from "../../workspace/digest.ts";
import { linesOf } from "../../workspace/file-chunks.ts";
import { replaceFile } from "../../workspace/replace-file.ts";
import type { EndRecord, MapState } from "./map-state.ts";
import type { Row } from "./rows.ts";
import type { Table } from "./table.ts";

/** How results are laid out in the output file. */
export interface OutputFormat {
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

export interface OutputTarget {
  /** The path as the user typed it, for messages. */
  readonly name: string;
  readonly path: string;
  readonly format: OutputFormat;
}

/** Throws unless the file is absent or empty, or could be written again from the job's state. */
export function checkOwn({ name, path, format }: OutputTarget, state: MapState): void {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats || (stats.isFile() && (stats.size === 0 || format.isOwn(path, state)))) return;
  throw new UsageError(
    state.fingerprint
      ? `${name} has changed since map wrote it, so it is left alone. Rename or delete it and run this again: the finished rows are in ${basename(state.log.path)}, and are written out anew at no cost.`
      : `${name} exists and is not the output of this job (there is no ${basename(state.log.path)} for it), so it is left alone. Choose another --out, or delete it.`,
  );
}

/**
 * The output file is a view of the job's state. A result is written to it only after the state file has that result.
 */
export class OutputFile {
  readonly #target: OutputTarget;
  readonly #state: MapState;
  readonly #rows: readonly Row[];
  #descriptor: number | undefined;
  #refreshAt = 0;
  #refreshing: Promise<void> | undefined;

  constructor(target: OutputTarget, state: MapState, rows: readonly Row[]) {
    this.#target = target;
    this.#state = state;
    this.#rows = rows;
  }

  /** Writes the earlier results, without the rows that are about to run, so that no row is in the file twice. */
  async open(todo: readonly Row[]): Promise<void> {
    await this.#replace(new Set(todo));
    if (this.#target.format.line) this.#descriptor = openSync(this.#target.path, "a");
  }

  /** Call this after the row's end is recorded. It resolves when that record is on the disk. */
  async add(row: Row, end: EndRecord): Promise<void> {
    const line = this.#target.format.line?.(row, end);
    if (line) this.#state.record({ type: "wrote", digests: [line.digest] });
    await this.#state.log.commit();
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
    const { name, path, format } = this.#target;
    const began = performance.now();
    const fill = async (put: (bytes: Buffer) => void): Promise<void> => {
      const digests = writeBuffered(put, (putText) => format.write(this.#results(without), putText));
      const fresh = digests.filter((it) => !this.#state.written.has(it));
      if (fresh.length > 0) this.#state.record({ type: "wrote", digests: fresh });
      await this.#state.log.commit();
    };
    try {
      await replaceFile(path, fill, { check: () => checkOwn(this.#target, this.#state) });
    } catch (error) {
      if (error instanceof UsageError || error === this.#state.log.failure) throw error;
      throw new Error(`Cannot write ${name} (${messageOf(error)}). No result is lost: fix that and run this again.`);
    }
    const now = performance.now();
    this.#refreshAt = now + Math.max(REFRESH_MS, (now - began) / REFRESH_SHARE);
  }

  *#results(without?: ReadonlySet<Row>): Generator<readonly [Row, EndRecord]> {
    for (const row of this.#rows) {
      const end = without?.has(row) ? undefined : this.#state.endOf(row.key);
      if (end) yield [row, end];
    }
  }
}

/** Gathers many short texts into few writes. */
function writeBuffered<T>(put: (bytes: Buffer) => void, write: (putText: (text: string) => void) => T): T {
  let held = "";
  const result = write((text) => {
    held += text;
    if (held.length < BUFFER_LENGTH) return;
    put(Buffer.from(held));
    held = "";
  });
  put(Buffer.from(held));
  return result;
}

export function jsonlFormat({ columns }: Table): OutputFormat {
  const line = ({ number, record: { cells, json } }: Row, end: EndRecord): { text: string; digest: string } => {
    const members = (): string[] =>
      columns.map((column, index) => `${JSON.stringify(column)}:${JSON.stringify(cells[index] ?? "")}`);
    const text = `{"row":${number},"input":${json ? compactJson(json) : `{${members().join()}}`},${outcomeOf(end)}}\n`;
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

function outcomeOf({ verdict, usage }: EndRecord): string {
  const rest = JSON.stringify({ sources: "json" in verdict ? verdict.sources : undefined, usage }).slice(1, -1);
  return `${"json" in verdict ? `"result":${verdict.json}` : `"error":${JSON.stringify(verdict.error)}`},${rest}`;
}

/** Returns a digest of the line's JSON value that ignores spacing, or undefined if the line is not JSON. */
function lineDigest(line: string): string | undefined {
  return attempt(() => shortDigest([JSON.stringify(JSON.parse(line))]));
}
