import { closeSync, existsSync, fdatasync, ftruncateSync, openSync, readSync, writeFileSync } from "node:fs";
import { promisify } from "node:util";
import { crc32 } from "node:zlib";
import { messageOf, UsageError } from "../../contract/errors.ts";
import { linesOf } from "../../workspace/file-chunks.ts";
import { PRIVATE_FILE } from "../../workspace/folders.ts";
import { sharedSync } from "../../workspace/shared-sync.ts";
import { FORMAT, type StateRecord, VERSION } from "./state-records.ts";

const HEADER = `${JSON.stringify({ format: FORMAT, version: VERSION })}\n`;
const CHECKSUM_LENGTH = 9;

/** Where a record lies in the file. */
export type ByteRange = readonly [start: number, length: number];

/** The state file: a header, then one record a line, each behind its checksum. It is only ever appended to. */
export class StateLog {
  readonly path: string;
  /** The first write that fails sets this permanently, because nothing may be written after a partial line. */
  failure: Error | undefined;
  #descriptor: number | undefined;
  #size = 0;
  #isWriting = false;

  /** Reads the existing records without changing the file. A last line that a crash cut short is skipped. */
  constructor(path: string, take: (record: StateRecord, range: ByteRange) => void) {
    this.path = path;
    let number = 0;
    for (const line of existsSync(path) ? linesOf(path) : []) {
      if (++number === 1) this.#checkHeader(line.toString());
      if (line.at(-1) !== 0x0a) break;
      if (number > 1) take(this.#parse(line, `line ${number}`), [this.#size, line.length]);
      this.#size += line.length;
    }
  }

  /** This never throws. A failed write is reported by the next `commit`. */
  append(record: StateRecord): ByteRange {
    const json = JSON.stringify(record);
    const line = Buffer.from(`${checksumOf(json)}${json}\n`);
    if (!this.#isWriting) this.#beginWriting();
    this.#write(line);
    return [this.#size - line.length, line.length];
  }

  /** Resolves once everything that was appended is on the disk. */
  readonly commit = sharedSync(async () => {
    await promisify(fdatasync)(this.#open()).catch((error) => this.#fail(error));
    if (this.failure) throw this.failure;
  });

  read([start, length]: ByteRange): StateRecord {
    if (this.failure) throw this.failure;
    const line = Buffer.allocUnsafe(length);
    readSync(this.#open(), line, 0, length, start);
    return this.#parse(line, `byte ${start}`);
  }

  close(): void {
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    this.#descriptor = undefined;
  }

  #open(): number {
    this.#descriptor ??= openSync(this.path, "a+", PRIVATE_FILE);
    return this.#descriptor;
  }

  #beginWriting(): void {
    this.#isWriting = true;
    try {
      ftruncateSync(this.#open(), this.#size);
    } catch (error) {
      this.#fail(error);
    }
    if (this.#size === 0) this.#write(Buffer.from(HEADER));
  }

  #write(bytes: Buffer): void {
    try {
      if (!this.failure) writeFileSync(this.#open(), bytes);
    } catch (error) {
      this.#fail(error);
    }
    this.#size += bytes.length;
  }

  #fail(error: unknown): void {
    this.failure ??= new Error(`Cannot write ${this.path} (${messageOf(error)}). Fix that and run this again.`);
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
