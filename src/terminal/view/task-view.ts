import { type CallId, type CallInfo, type CallState, hasEnded } from "../../contract/call.ts";
import type { FileDiff } from "../../contract/changes.ts";
import type { AgentEvent } from "../../contract/event.ts";
import type { TaskEnding, TaskInfo } from "../../contract/task.ts";
import { promptTokens } from "../../contract/usage.ts";

/** What is known of a call, in the main conversation or in a task. */
export interface TrackedCall {
  readonly call: CallInfo;
  state: CallState;
  /** The latest line of its output. */
  progress?: string;
  /** The files that it has changed. */
  diffs?: readonly FileDiff[];
}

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
  ending: TaskEnding | undefined;
  readonly #open = new Set<TrackedCall>();
  #startedAt: number | undefined;
  #endedAt: number | undefined;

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
    const open = [...this.#open];
    return ["asking", "running", "waiting"].flatMap((status) => open.filter(({ state }) => state.status === status));
  }

  /** Returns nothing for a task that has not started. */
  elapsed(at: number): number | undefined {
    return this.#startedAt === undefined ? undefined : (this.#endedAt ?? at) - this.#startedAt;
  }

  apply(event: AgentEvent, at: number): void {
    switch (event.type) {
      case "turn_start":
        this.#startedAt = at;
        break;
      case "request":
        this.activity = "waiting for the model";
        break;
      case "thinking":
      case "text":
        this.activity = event.type === "text" ? "writing" : "thinking";
        break;
      case "composing":
        this.activity = `preparing ${event.name}`;
        break;
      case "retry":
        this.activity = `retry ${event.attempt}: ${event.reason}`;
        break;
      case "spent":
        this.tokens += promptTokens(event.usage) + event.usage.output_tokens;
        break;
      case "call":
        this.#add(event.call);
        break;
      case "call_state":
      case "call_progress": {
        const tracked = this.calls.get(event.id);
        if (!tracked) break;
        if (event.type === "call_progress") tracked.progress = event.line;
        else tracked.state = event.state;
        if (hasEnded(tracked.state)) this.#open.delete(tracked);
        break;
      }
    }
  }

  end(ending: TaskEnding, at: number): void {
    this.ending = ending;
    this.#endedAt = at;
  }

  #add(call: CallInfo): void {
    const tracked: TrackedCall = { call, state: { status: "waiting", on: [] } };
    this.calls.set(call.id, tracked);
    this.#open.add(tracked);
    // A call that fans out does no work of its own, so its children are shown in its place.
    const parent = call.parent === undefined ? undefined : this.calls.get(call.parent);
    if (parent) this.#open.delete(parent);
  }
}
