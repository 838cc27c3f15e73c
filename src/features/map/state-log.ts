import { existsSync } from "node:fs";
import { crc32 } from "node:zlib";
import type { KnownFile } from "../../contract/changes.ts";
import { messageOf, UsageError } from "../../contract/errors.ts";
import type { Citation } from "../../contract/event.ts";
import type { JournalRecord } from "../../contract/journal.ts";
import type { BatchIdentity, BatchResult } from "../../contract/model.ts";
import type { Usage } from "../../contract/usage.ts";
import type { TurnProgress } from "../../loop/turn.ts";
import { AppendOnlyFile } from "../../workspace/append-only-file.ts";
import { linesOf } from "../../workspace/file-chunks.ts";

const FORMAT = "parallel-agent-map";
const VERSION = 1;

/** The lines of a state file after the header. docs/map.md describes them. Their field names are stored, and cannot change. */
export type StateRecord =
  /** Opens each run. The rows in `gone` are not in its input. */
  | { readonly type: "run"; readonly recipe: Fingerprint; readonly gone: readonly string[] }
  | { readonly type: "sent"; readonly key: string }
  | { readonly type: "spent"; readonly key: string; readonly usage: Usage; readonly abandoned?: true }
  | { readonly type: "prefix"; readonly id: string; readonly record: PrefixRecord }
  /** The next part of a conversation that may have to be resumed. It is one line, so a crash cannot save half of it. */
  | {
      readonly type: "steps";
      readonly key: string;
      readonly steps: readonly SavedStep[];
      readonly progress: RowProgress;
    }
  | {
      readonly type: "end";
      readonly key: string;
      readonly row: number;
      readonly verdict: RowResult;
      readonly usage: Usage;
    }
  /** This is synced before the batch is submitted. `usd` is the batch's expected cost. */
  | { readonly type: "ticket"; readonly ticket: BatchIdentity; readonly keys: readonly string[]; readonly usd: number }
  | { readonly type: "submitted"; readonly token: string; readonly id: string }
  | { readonly type: "batch_result"; readonly key: string; readonly result: BatchResult }
  | { readonly type: "closed"; readonly token: string }
  /** This is synced before the output changes. The digests are of JSON lines, or of a CSV's bytes and of its cells. */
  | { readonly type: "wrote"; readonly digests: readonly string[] };

/** The settings and input that the results depend on. The longer ones are stored as digests. */
export interface Fingerprint {
  readonly template: string;
  readonly schema: string;
  readonly shard: string;
  readonly model: string;
  readonly system: string;
  readonly tools: string;
  readonly input: string;
}

export type PrefixRecord = Extract<JournalRecord, { type: "prefix" }>;

/** Every row has the same system prompt and tools, so a step names them instead of holding them. */
export type SavedStep = JournalRecord | { readonly type: "same_prefix"; readonly id: string };

/** The state of a row that is not part of its history. */
export interface RowProgress {
  /** An action has started, so the row must never begin again from its prompt. */
  acted?: boolean;
  /** The actions that were cut off with their effect unknown. */
  uncertain?: string;
  /** Why the row fails whatever the model answers: one of its calls was denied. */
  denied?: string;
  /** The row was suspended just before a request, so it can continue without any recovery. */
  parked?: boolean;
  /** How the row last saw each file, by its real path. */
  known?: Record<string, KnownFile>;
  repairs?: number;
  /** How many consecutive batches gave no reply to the row's request. */
  misses?: number;
  /** The loop's counts, so that its bounds hold across rounds. */
  tally?: Omit<TurnProgress, "repairs">;
}

/** `json` is the result as JSON text: a string, or with a schema the answer itself. */
export type RowResult =
  | { readonly json: string; readonly sources?: readonly Citation[] }
  | { readonly error: string; readonly uncertain?: true };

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
