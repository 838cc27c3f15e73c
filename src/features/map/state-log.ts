import { existsSync } from "node:fs";
import { crc32 } from "node:zlib";
import { messageOf, UsageError } from "../../contract/errors.ts";
import { AppendOnlyFile } from "../../workspace/append-only-file.ts";
import { linesOf } from "../../workspace/file-chunks.ts";
import { FORMAT, type StateRecord, VERSION } from "./state-records.ts";

const HEADER = `${JSON.stringify({ format: FORMAT, version: VERSION })}\n`;
const CHECKSUM_LENGTH = 9;

/** Where a record lies in the file. */
export type ByteRange = readonly [start: number, length: number];

/** The state file: a header, then one record a line, each behind its checksum. It is only ever appended to. */
export class StateLog {
  readonly path: string;
  /** The first write that fails sets this permanently, which stops the job. */
  failure: Error | undefined;
  readonly #file: AppendOnlyFile;

  /** Reads the existing records without changing the file. A last line that a crash cut short is skipped. */
  constructor(path: string, take: (record: StateRecord, range: ByteRange) => void) {
    this.path = path;
    let [number, size] = [0, 0];
    for (const line of existsSync(path) ? linesOf(path) : []) {
      if (++number === 1) this.#checkHeader(line.toString());
      if (line.at(-1) !== 0x0a) break;
      if (number > 1) take(this.#parse(line, `line ${number}`), [size, line.length]);
      size += line.length;
    }
    const onFailure = (error: unknown): void => {
      this.failure ??= new Error(`Cannot write ${path} (${messageOf(error)}). Fix that and run this again.`);
    };
    this.#file = new AppendOnlyFile(path, size, { onFailure });
  }

  /** This never throws. A failed write is reported by the next `commit`. */
  append(record: StateRecord): ByteRange {
    const json = JSON.stringify(record);
    const line = Buffer.from(`${checksumOf(json)}${json}\n`);
    if (this.#file.size === 0) this.#file.append(Buffer.from(HEADER));
    this.#file.append(line);
    return [this.#file.size - line.length, line.length];
  }

  /** Resolves once everything that was appended is on the disk. */
  async commit(): Promise<void> {
    await this.#file.commit().catch((error) => Promise.reject(this.failure ?? error));
    if (this.failure) throw this.failure;
  }

  read([start, length]: ByteRange): StateRecord {
    if (this.failure) throw this.failure;
    return this.#parse(this.#file.read(start, length), `byte ${start}`);
  }

  close(): void {
    this.#file.close();
  }

  #checkHeader(line: string): void {
    if (HEADER.startsWith(line)) return;
    const version = new RegExp(`^\\{"format":"${FORMAT}","version":(\\d+)`).exec(line)?.[1];
    throw new UsageError(
      Number(version) > VERSION
        ? `${this.path} was written by a newer parallel-agent (version ${version}). Upgrade to go on with it.`
        : `${this.path} is where map keeps its state, but that file is something else. Move it, or choose another --out.`,
    );
  }

  #parse(line: Buffer, where: string): StateRecord {
    const json = line.subarray(CHECKSUM_LENGTH, -1);
    if (line.toString("latin1", 0, CHECKSUM_LENGTH) === checksumOf(json)) return JSON.parse(json.toString());
    throw new UsageError(
      `${this.path} is damaged at ${where}, and has been left untouched. Restore it, or choose another --out.`,
    );
  }
}

const checksumOf = (json: string | Buffer): string => `${crc32(json).toString(16).padStart(8, "0")} `;
