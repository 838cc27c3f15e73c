import { type CallId, type CallInfo, type CallState, hasEnded, isProgram } from "../../contract/call.ts";
import type { TaskView, TrackedCall } from "./task-view.ts";

export type CallStatus = CallState["status"];

/** A call and its progress. `known`, `started` and `ended` are times on its batch's clock. */
export interface CallRow extends TrackedCall {
  /** Counts up through the conversation, so that a person can name the call. */
  readonly number: number;
  known: number;
  started?: number;
  ended?: number;
  /** The tasks that a `delegate` call has started. */
  readonly tasks: TaskView[];
  /** Set for a call that fans out. Its children do the work, so only they are counted and summed. */
  hasChildren?: boolean;
  /** The calls that a program has made. In its own batch, the program counts as one call. */
  readonly inner?: BatchView;
  /** The gate has shown its diff. */
  wasPreviewed?: boolean;
}

/** The calls of one reply. Each change takes constant time, however many calls there are. */
export class BatchView {
  readonly rows = new Map<CallId, CallRow>();
  /** The rows in each state, in the order that they reached it. */
  readonly by: Record<CallStatus, Set<CallRow>> = {
    waiting: new Set(),
    asking: new Set(),
    running: new Set(),
    done: new Set(),
    failed: new Set(),
    skipped: new Set(),
    denied: new Set(),
  };
  /** The tasks of all its calls, by their id. */
  readonly tasks = new Map<string, TaskView>();
  /** The sum of the calls' own times. */
  sumMs = 0;
  /** The calls that started before their reply had ended. */
  startedEarly = 0;
  /** For each call of a program, the program's own batch. */
  readonly #innerBatches = new Map<CallId, BatchView>();
  #streaming = true;
  #clock = 0;
  #readAt = 0;

  get size(): number {
    return Object.values(this.by).reduce((sum, rows) => sum + rows.size, 0);
  }

  get unfinished(): number {
    return this.by.waiting.size + this.by.asking.size + this.by.running.size;
  }

  /** The batch's own time. It stands still while nothing runs because the model is writing or a person is deciding. */
  elapsed(at: number): number {
    const { running, waiting, asking } = this.by;
    const ticking = running.size > 0 || (waiting.size > 0 && asking.size === 0 && !this.#streaming);
    return this.#clock + (ticking ? Math.max(0, at - this.#readAt) : 0);
  }

  /** Finds the calls of programs too. */
  find(id: CallId): CallRow | undefined {
    return (this.#innerBatches.get(id) ?? this).rows.get(id);
  }

  add(call: CallInfo, number: number, at: number): CallRow {
    const parent = call.parent === undefined ? undefined : this.rows.get(call.parent);
    const inner = parent?.inner ?? this.#innerBatches.get(call.parent ?? "");
    if (inner) {
      this.#innerBatches.set(call.id, inner);
      return inner.add(call, number, at);
    }
    const row: CallRow = {
      ...{ number, call, known: this.#advance(at), tasks: [] },
      state: { status: "waiting", on: [] },
      inner: isProgram(call) ? new BatchView() : undefined,
    };
    this.rows.set(call.id, row);
    if (!call.rehearsal) this.by.waiting.add(row);
    if (parent) {
      parent.hasChildren = true;
      this.by[parent.state.status].delete(parent);
    }
    return row;
  }

  update(id: CallId, state: CallState, at: number): void {
    this.#innerBatches.get(id)?.update(id, state, at);
    const row = this.rows.get(id);
    if (!row || hasEnded(row.state)) return;
    const time = this.#advance(at);
    if (!row.hasChildren && !row.call.rehearsal && row.state.status !== state.status) {
      this.by[row.state.status].delete(row);
      this.by[state.status].add(row);
    }
    row.state = state;
    if (state.status === "running") row.started ??= time;
    if (hasEnded(state)) row.ended = time;
    if ("ms" in state && !row.hasChildren) this.sumMs += state.ms;
  }

  remove(row: CallRow, at: number): void {
    this.#advance(at);
    this.rows.delete(row.call.id);
    if (this.by[row.state.status].delete(row) && "ms" in row.state) this.sumMs -= row.state.ms;
  }

  replyEnded(at: number): void {
    if (!this.#streaming) return;
    this.#advance(at);
    this.#streaming = false;
    for (const { call, started } of this.rows.values())
      if (call.footprint && started !== undefined) this.startedEarly++;
  }

  #advance(at: number): number {
    this.#clock = this.elapsed(at);
    this.#readAt = at;
    return this.#clock;
  }
}
