import { type CallId, type CallInfo, type CallState, hasEnded, isProgram } from "../../contract/call.ts";
import type { FileDiff } from "../../contract/changes.ts";
import { sumOf } from "../../contract/collections.ts";
import type { AgentEvent } from "../../contract/event.ts";
import type { TaskEnding, TaskInfo } from "../../contract/task.ts";
import { oneLine } from "../../contract/text.ts";
import { promptTokens } from "../../contract/usage.ts";
import { textStart } from "../text/visible.ts";

export type CallStatus = CallState["status"];

/** What is known of a call, in the main conversation or in a task. */
export interface TrackedCall {
  readonly call: CallInfo;
  state: CallState;
  /** The latest line of its output. */
  progress?: string;
  /** The files that it has changed. */
  diffs?: readonly FileDiff[];
  /** The calls that a program has made. In its own batch, the program counts as one call. */
  inner?: BatchView;
}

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
  /** The gate has shown its diff. */
  wasPreviewed?: boolean;
}

const QUEUED: CallState = { status: "waiting", on: [] };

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
    return sumOf(Object.values(this.by), (rows) => rows.size);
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
    const row: CallRow = { number, call, state: QUEUED, known: this.#advance(at), tasks: [] };
    if (isProgram(call)) row.inner = new BatchView();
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

const ACTIVITIES: Partial<Record<AgentEvent["type"], string>> = {
  request: "Waiting for the model",
  thinking: "Thinking",
  text: "Writing",
};

/** What the model is now busy with, if the event tells that. */
export const activityIn = (event: AgentEvent): string | undefined =>
  event.type === "composing" ? `Preparing ${event.name}` : ACTIVITIES[event.type];

/** A title is written by the model, so it is cut and kept on one line. */
export const titleOf = ({ title }: TaskInfo): string => textStart(oneLine(title));

export type TaskStatus = "queued" | "running" | "asking" | TaskEnding["status"];

/** What the screen shows of one task. */
export class TaskView {
  readonly info: TaskInfo;
  /** The number of its `delegate` call and its own, as in `4.2`. */
  readonly label: string;
  readonly calls = new Map<CallId, TrackedCall>();
  /** Input and output, over all of its requests. */
  tokens = 0;
  /** What the task is doing while none of its calls is open. */
  activity = "";
  ending: (TaskEnding & { readonly at: number }) | undefined;
  readonly #open = new Map<CallId, TrackedCall>();
  #startedAt: number | undefined;

  constructor(info: TaskInfo, callNumber: number) {
    this.info = info;
    this.label = `${callNumber}.${info.number}`;
  }

  get status(): TaskStatus {
    if (this.ending) return this.ending.status;
    if (this.#startedAt === undefined) return "queued";
    return this.openCalls[0]?.state.status === "asking" ? "asking" : "running";
  }

  /** The calls that have not ended: first those that ask, then those that run, then those that wait. */
  get openCalls(): TrackedCall[] {
    const open = [...this.#open.values()];
    return ["asking", "running", "waiting"].flatMap((status) => open.filter(({ state }) => state.status === status));
  }

  /** Returns nothing for a task that has not started. */
  elapsed(at: number): number | undefined {
    return this.#startedAt === undefined ? undefined : (this.ending?.at ?? at) - this.#startedAt;
  }

  apply(event: AgentEvent, at: number): void {
    this.activity = activityIn(event)?.replace(/^./, (letter) => letter.toLowerCase()) ?? this.activity;
    if (event.type === "turn_start") this.#startedAt = at;
    else if (event.type === "retry") this.activity = `retry ${event.attempt}: ${event.reason}`;
    else if (event.type === "spent") this.tokens += promptTokens(event.usage) + event.usage.output_tokens;
    else if (event.type === "call") {
      const { call } = event;
      const tracked = { call, state: QUEUED };
      this.calls.set(call.id, tracked);
      this.#open.set(call.id, tracked);
      // A call that fans out does no work of its own, so its children are shown in its place.
      if (call.parent !== undefined) this.#open.delete(call.parent);
    } else if (event.type === "call_state") {
      const tracked = this.calls.get(event.id);
      if (tracked) tracked.state = event.state;
      if (hasEnded(event.state)) this.#open.delete(event.id);
    }
  }
}
