// The state file of a job: a header, then one record a line, each behind its checksum. It is only ever appended to.
import { existsSync } from "node:fs";
import { crc32 } from "node:zlib";
import type { KnownFile } from "../../contract/changes.ts";
import { messageOf, UsageError } from "../../contract/errors.ts";
import type { Citation } from "../../contract/event.ts";
import type { JournalRecord } from "../../contract/journal.ts";
import type { BatchIdentity, BatchResult } from "../../contract/model.ts";
import { addUsage, NO_USAGE, type Usage } from "../../contract/usage.ts";
import type { TurnProgress } from "../../loop/turn.ts";
import { AppendOnlyFile } from "../../workspace/append-only-file.ts";
import { shortDigest } from "../../workspace/digest.ts";
import { linesOf } from "../../workspace/file-chunks.ts";

const FORMAT = "parallel-agent-map";
const VERSION = 1;
const HEADER = `${JSON.stringify({ format: FORMAT, version: VERSION })}\n`;
const CHECKSUM_LENGTH = 9;

/** The lines after the header. docs/map.md describes them. Their field names are stored, and cannot change. */
type StateRecord = Readonly<
  /** Opens each run. The rows in `gone` are not in its input. */
  | { type: "run"; recipe: Fingerprint; gone: readonly string[] }
  | { type: "sent"; key: string }
  | { type: "spent"; key: string; usage: Usage; abandoned?: true }
  | { type: "prefix"; id: string; record: JournalRecord }
  /** The next part of a conversation that may have to be resumed. It is one line, so a crash cannot save half of it. */
  | { type: "steps"; key: string; steps: readonly SavedStep[]; progress: RowProgress }
  | { type: "end"; key: string; row: number; verdict: RowResult; usage: Usage }
  /** This is synced before the batch is submitted. `usd` is the batch's expected cost. */
  | { type: "ticket"; ticket: BatchIdentity; keys: readonly string[]; usd: number }
  | { type: "submitted"; token: string; id: string }
  | { type: "batch_result"; key: string; result: BatchResult }
  | { type: "closed"; token: string }
  /** This is synced before the output changes. The digests are of JSON lines, or of a CSV's bytes and of its cells. */
  | { type: "wrote"; digests: readonly string[] }
>;

export type EndRecord = Extract<StateRecord, { type: "end" }>;

/** The settings and input that the results depend on. The longer ones are stored as digests. */
export type Fingerprint = Record<"template" | "schema" | "shard" | "model" | "system" | "tools" | "input", string>;

/** Every row has the same system prompt and tools, so a step names them instead of holding them. */
type SavedStep = JournalRecord | { readonly type: "same_prefix"; readonly id: string };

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

/** Where a record lies in the file. */
type ByteRange = readonly [start: number, length: number];

/** What is kept in memory for a row. Its answer and conversation stay in the file, so memory does not grow with them. */
interface RowState {
  usage: Usage;
  status?: "done" | "failed";
  end?: ByteRange;
  steps?: ByteRange[];
  acted?: boolean;
  /** The token of the batch that holds its request. */
  waiting?: string;
  /** The batch's result for the row's request. It is cleared once the conversation has used it. */
  result?: ByteRange;
}

/** The state of a job. It changes only through records, so replaying the state file gives the same state. */
export class MapState {
  readonly path: string;
  readonly rows = new Map<string, RowState>();
  /** The rows that have left the input. Those that ran an action stay in `rows`, so that it never runs again. */
  gone = new Set<string>();
  /** The batches that are open, by token. */
  readonly batches = new Map<string, Extract<StateRecord, { type: "ticket" }> & { id?: string }>();
  /** Digests of the lines and files that this job has written. */
  readonly written = new Set<string>();
  /** How many row results have been recorded, including replaced ones, and how many replies have been paid for. */
  ends = 0;
  replies = 0;
  fingerprint: Fingerprint | undefined;
  usage = NO_USAGE;
  costliest: Usage | undefined;
  /** Requests that were in flight when an earlier run stopped. They may have been billed. */
  lost = 0;
  /** The first write that fails sets this permanently, which stops the job. */
  failure: Error | undefined;
  readonly #inFlight = new Set<string>();
  readonly #prefixes = new Map<string, JournalRecord>();
  readonly #file: AppendOnlyFile;

  /** Reads the existing records without changing the file. A last line that a crash cut short is skipped. */
  constructor(path: string) {
    this.path = path;
    let [number, size] = [0, 0];
    for (const line of existsSync(path) ? linesOf(path) : []) {
      if (++number === 1) this.#checkHeader(line.toString());
      if (line.at(-1) !== 0x0a) break;
      if (number > 1) this.#apply(this.#parse(line, `line ${number}`), [size, line.length]);
      size += line.length;
    }
    const onFailure = (error: unknown): void => {
      this.failure ??= new Error(`Cannot write ${path} (${messageOf(error)}). Fix that and run this again.`);
    };
    this.#file = new AppendOnlyFile(path, size, { onFailure });
  }

  /** This never throws. A failed write is reported by the next `commit`. */
  record(record: StateRecord): void {
    const json = JSON.stringify(record);
    const line = Buffer.from(`${checksumOf(json)}${json}\n`);
    if (this.#file.size === 0) this.#file.append(Buffer.from(HEADER));
    this.#file.append(line);
    this.#apply(record, [this.#file.size - line.length, line.length]);
  }

  /** Adds the record, if one is given, and resolves once all records are on the disk. */
  async commit(record?: StateRecord): Promise<void> {
    if (record) this.record(record);
    await this.#file.commit().catch((error) => Promise.reject(this.failure ?? error));
    if (this.failure) throw this.failure;
  }

  close(): void {
    this.#file.close();
  }

  /** Lists the rows that are not done. Rows that failed before come last, so that they cannot hold up the rest. */
  pending<Row extends { key: string }>(rows: readonly Row[]): Row[] {
    const having = (status?: string): Row[] => rows.filter(({ key }) => this.rows.get(key)?.status === status);
    return [...having(undefined), ...having("failed")];
  }

  endOf(key: string): EndRecord | undefined {
    const record = this.#read(this.rows.get(key)?.end);
    return record?.type === "end" ? record : undefined;
  }

  resultOf(key: string): BatchResult | undefined {
    const record = this.#read(this.rows.get(key)?.result);
    return record?.type === "batch_result" ? record.result : undefined;
  }

  saveSteps(key: string, records: readonly JournalRecord[], progress: RowProgress): void {
    const steps = records.map((record): SavedStep => {
      if (record.type !== "prefix") return record;
      const id = shortDigest([JSON.stringify(record)]);
      if (!this.#prefixes.has(id)) this.record({ type: "prefix", id, record });
      return { type: "same_prefix", id };
    });
    this.record({ type: "steps", key, steps, progress });
  }

  /** Returns the saved part of a row's conversation. */
  savedOf(key: string): { records: JournalRecord[]; progress: RowProgress } {
    const parts = (this.rows.get(key)?.steps ?? [])
      .map((range) => this.#read(range))
      .filter((record) => record?.type === "steps");
    const records = parts
      .flatMap(({ steps }) => steps)
      .flatMap((step) => (step.type === "same_prefix" ? (this.#prefixes.get(step.id) ?? []) : step));
    return { records, progress: parts.at(-1)?.progress ?? {} };
  }

  #read(range: ByteRange | undefined): StateRecord | undefined {
    if (range && this.failure) throw this.failure;
    return range && this.#parse(this.#file.read(...range), `byte ${range[0]}`);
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

  #apply(record: StateRecord, range: ByteRange): void {
    switch (record.type) {
      case "run":
        this.fingerprint = record.recipe;
        this.gone = new Set(record.gone);
        for (const key of record.gone) if (!this.rows.get(key)?.acted) this.rows.delete(key);
        this.lost += this.#inFlight.size;
        this.#inFlight.clear();
        break;
      case "sent":
        this.#inFlight.add(record.key);
        break;
      case "spent":
        this.#spend(record.key, record.usage, record.abandoned);
        break;
      case "prefix":
        this.#prefixes.set(record.id, record.record);
        break;
      case "steps": {
        const row = this.#row(record.key);
        row.steps ??= [];
        row.steps.push(range);
        row.acted = record.progress.acted;
        row.result = undefined;
        break;
      }
      case "end": {
        const row = this.#row(record.key);
        row.status = "json" in record.verdict ? "done" : "failed";
        row.end = range;
        row.result = undefined;
        if (row.status === "done" || !row.acted) row.steps = undefined;
        this.ends++;
        this.#inFlight.delete(record.key);
        break;
      }
      case "ticket":
        this.batches.set(record.ticket.token, record);
        for (const key of record.keys) this.#row(key).waiting = record.ticket.token;
        break;
      case "submitted": {
        const batch = this.batches.get(record.token);
        if (batch) batch.id = record.id;
        break;
      }
      case "batch_result":
        Object.assign(this.#row(record.key), { waiting: undefined, result: range });
        if (record.result.kind === "reply") this.#spend(record.key, record.result.reply.usage);
        break;
      case "closed":
        for (const key of this.batches.get(record.token)?.keys ?? []) {
          const row = this.rows.get(key);
          if (row?.waiting === record.token) row.waiting = undefined;
        }
        this.batches.delete(record.token);
        break;
      case "wrote":
        for (const it of record.digests) this.written.add(it);
        break;
    }
  }

  #spend(key: string, usage: Usage, abandoned = false): void {
    const row = this.#row(key);
    row.usage = addUsage(row.usage, usage);
    this.usage = addUsage(this.usage, usage);
    if (abandoned) return;
    this.replies++;
    this.#inFlight.delete(key);
    if ((usage.cost_usd ?? 0) > (this.costliest?.cost_usd ?? -1)) this.costliest = usage;
  }

  #row(key: string): RowState {
    const row = this.rows.get(key) ?? { usage: NO_USAGE };
    this.rows.set(key, row);
    return row;
  }
}

const checksumOf = (json: string | Buffer): string => `${crc32(json).toString(16).padStart(8, "0")} `;
