import type { JournalRecord } from "../../contract/journal.ts";
import type { BatchIdentity, BatchResult } from "../../contract/model.ts";
import { addUsage, NO_USAGE, type Usage } from "../../contract/usage.ts";
import { shortDigest } from "../../workspace/digest.ts";
import {
  type ByteRange,
  type Fingerprint,
  type PrefixRecord,
  type RowProgress,
  type SavedStep,
  StateLog,
  type StateRecord,
} from "./state-log.ts";

export type EndRecord = Extract<StateRecord, { type: "end" }>;

/**
 * What is kept in memory for a row. Its answer and conversation stay in the file, so memory does not grow with them.
 */
export interface RowState {
  usage: Usage;
  status?: "done" | "failed";
  end?: ByteRange;
  steps?: ByteRange[];
  acted?: boolean;
  /** The row has left the input. It is remembered because it ran an action, which must not run again if it returns. */
  isGone?: boolean;
  /** The token of the batch that holds its request. */
  waiting?: string;
  /** The batch's result for the row's request. It is cleared once the conversation has used it. */
  result?: ByteRange;
}

export interface OpenBatch {
  readonly identity: BatchIdentity;
  readonly keys: readonly string[];
  readonly usd: number;
  id?: string;
}

/** The state of a job. It changes only through records, so replaying the state file gives the same state. */
export class MapState {
  readonly log: StateLog;
  readonly rows = new Map<string, RowState>();
  readonly batches = new Map<string, OpenBatch>();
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
  readonly #inFlight = new Set<string>();
  readonly #prefixes = new Map<string, PrefixRecord>();

  constructor(path: string) {
    this.log = new StateLog(path, (record, range) => this.#apply(record, range));
  }

  record(record: StateRecord): void {
    this.#apply(record, this.log.append(record));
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
      .map((range) => this.log.read(range))
      .filter((record) => record.type === "steps");
    const records = parts
      .flatMap(({ steps }) => steps)
      .flatMap((step) => (step.type === "same_prefix" ? (this.#prefixes.get(step.id) ?? []) : step));
    return { records, progress: parts.at(-1)?.progress ?? {} };
  }

  #read(range: ByteRange | undefined): StateRecord | undefined {
    return range && this.log.read(range);
  }

  #apply(record: StateRecord, range: ByteRange): void {
    switch (record.type) {
      case "run":
        this.fingerprint = record.recipe;
        for (const row of this.rows.values()) if (row.isGone) row.isGone = false;
        for (const key of record.gone) {
          const row = this.rows.get(key);
          if (row?.acted) row.isGone = true;
          else this.rows.delete(key);
        }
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
        this.batches.set(record.ticket.token, { identity: record.ticket, keys: record.keys, usd: record.usd });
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
