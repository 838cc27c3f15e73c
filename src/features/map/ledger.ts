import type { BatchIdentity, BatchResult } from "../../contract/batches.ts";
import type { JournalRecord } from "../../contract/journal.ts";
import { addUsage, NO_USAGE, type Usage } from "../../contract/usage.ts";
import { digest } from "./digest.ts";
import { Log, type Span } from "./state-log.ts";
import type { PrefixRecord, Recipe, RowProgress, StateRecord, Step } from "./state-records.ts";

export type End = Extract<StateRecord, { type: "end" }>;

/**
 * What is kept in memory for a row. Its answer and conversation stay in the file, so memory does not grow with them.
 */
export interface RowState {
  usage: Usage;
  status?: "done" | "failed";
  end?: Span;
  steps?: Span[];
  acted?: boolean;
  /** The row has left the input. It is remembered because it ran an action, which must not run again if it returns. */
  isGone?: boolean;
  /** The token of the batch that holds its request. */
  waiting?: string;
  /** The batch's result for the row's request. It is cleared once the conversation has used it. */
  result?: Span;
}

export interface OpenBatch {
  readonly ticket: BatchIdentity;
  readonly keys: readonly string[];
  readonly usd: number;
  id?: string;
}

/** The state of a job. It changes only through records, so replaying the state file gives the same state. */
export class Ledger {
  readonly log: Log;
  readonly rows = new Map<string, RowState>();
  readonly batches = new Map<string, OpenBatch>();
  /** Digests of the lines and files that this job has written. */
  readonly written = new Set<string>();
  /** How many row results have been recorded, including replaced ones, and how many replies have been paid for. */
  ends = 0;
  replies = 0;
  recipe: Recipe | undefined;
  usage = NO_USAGE;
  dearest: Usage | undefined;
  /** Requests that were in flight when an earlier run stopped. They may have been billed. */
  lost = 0;
  readonly #flying = new Set<string>();
  readonly #prefixes = new Map<string, PrefixRecord>();

  constructor(path: string) {
    this.log = new Log(path, (record, span) => this.#apply(record, span));
  }

  record(record: StateRecord): void {
    this.#apply(record, this.log.append(record));
  }

  endOf(key: string): End | undefined {
    const record = this.#read(this.rows.get(key)?.end);
    return record?.type === "end" ? record : undefined;
  }

  resultOf(key: string): BatchResult | undefined {
    const record = this.#read(this.rows.get(key)?.result);
    return record?.type === "batch_result" ? record.result : undefined;
  }

  saveSteps(key: string, records: readonly JournalRecord[], progress: RowProgress): void {
    const steps = records.map((record): Step => {
      if (record.type !== "prefix") return record;
      const id = digest([JSON.stringify(record)]);
      if (!this.#prefixes.has(id)) this.record({ type: "prefix", id, record });
      return { type: "same_prefix", id };
    });
    this.record({ type: "steps", key, steps, progress });
  }

  /** Returns the saved part of a row's conversation. */
  savedOf(key: string): { records: JournalRecord[]; progress: RowProgress } {
    const parts = (this.rows.get(key)?.steps ?? [])
      .map((span) => this.log.read(span))
      .filter((record) => record.type === "steps");
    const records = parts
      .flatMap(({ steps }) => steps)
      .flatMap((step) => (step.type === "same_prefix" ? (this.#prefixes.get(step.id) ?? []) : step));
    return { records, progress: parts.at(-1)?.progress ?? {} };
  }

  #read(span: Span | undefined): StateRecord | undefined {
    return span && this.log.read(span);
  }

  #apply(record: StateRecord, span: Span): void {
    switch (record.type) {
      case "run":
        this.recipe = record.recipe;
        for (const row of this.rows.values()) if (row.isGone) row.isGone = false;
        for (const key of record.gone) {
          const row = this.rows.get(key);
          if (row?.acted) row.isGone = true;
          else this.rows.delete(key);
        }
        this.lost += this.#flying.size;
        this.#flying.clear();
        break;
      case "sent":
        this.#flying.add(record.key);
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
        row.steps.push(span);
        row.acted = record.progress.acted;
        row.result = undefined;
        break;
      }
      case "end": {
        const row = this.#row(record.key);
        row.status = "json" in record.verdict ? "done" : "failed";
        row.end = span;
        row.result = undefined;
        if (row.status === "done" || !row.acted) row.steps = undefined;
        this.ends++;
        this.#flying.delete(record.key);
        break;
      }
      case "ticket":
        this.batches.set(record.ticket.token, { ticket: record.ticket, keys: record.keys, usd: record.usd });
        for (const key of record.keys) this.#row(key).waiting = record.ticket.token;
        break;
      case "submitted": {
        const batch = this.batches.get(record.token);
        if (batch) batch.id = record.id;
        break;
      }
      case "batch_result":
        Object.assign(this.#row(record.key), { waiting: undefined, result: span });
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
    this.#flying.delete(key);
    if ((usage.cost_usd ?? 0) > (this.dearest?.cost_usd ?? -1)) this.dearest = usage;
  }

  #row(key: string): RowState {
    const row = this.rows.get(key) ?? { usage: NO_USAGE };
    this.rows.set(key, row);
    return row;
  }
}
