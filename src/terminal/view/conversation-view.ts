import { type Call, type CallId, type CallInfo, hasEnded } from "../../contract/call.ts";
import type { FileDiff } from "../../contract/changes.ts";
import type { AgentEvent, Citation, TurnOutcome } from "../../contract/event.ts";
import type { Question } from "../../contract/gate.ts";
import type { TaskInfo } from "../../contract/task.ts";
import type { Line } from "../text/line.ts";
import { activityIn, BatchView, type CallRow, TaskView, type TrackedCall, titleOf } from "./batch-view.ts";

/** Something that can no longer change, and is written to the scrollback once. */
export type ScrollbackItem =
  | { readonly kind: "user" | "thinking" | "info" | "warning" | "error"; readonly text: string }
  | { readonly kind: "answer"; readonly text: string; readonly sources: readonly Citation[] }
  | { readonly kind: "batch"; readonly batch: BatchView; readonly at: number }
  /** A turn's net change. `files` is filled in before the item is drawn. */
  | { readonly kind: "changes"; files: readonly FileDiff[]; readonly hints: readonly string[] }
  | { readonly kind: "lines"; readonly lines: readonly Line[] };

/** What the turn is waiting for. */
export type Phase =
  | { readonly kind: "idle" }
  | { readonly kind: "busy"; readonly label: string }
  | { readonly kind: "retry"; readonly until: number; readonly attempt: number; readonly reason: string };

type EventOf<Type> = Extract<AgentEvent, { type: Type }>;

const keyOf = ({ name, input }: Call): string => JSON.stringify([name, input]);

/** What the screen shows of a conversation. A reply stays in the live area until it ends, as a retry may discard it. */
export class ConversationView {
  phase: Phase = { kind: "idle" };
  since = 0;
  thinking = "";
  text = "";
  batch = new BatchView();
  /** Every call so far. */
  calls: CallRow[] = [];
  /** The latest call's number. Calls of a discarded reply count too, so that the numbers match those of `trace`. */
  lastNumber = 0;
  #items: ScrollbackItem[] = [];
  #callsBeforeReply = 0;
  /** The edits that the gate has shown before their program made them. */
  readonly #rehearsedEdits = new Set<string>();

  apply(event: AgentEvent, at: number): void {
    const activity = activityIn(event);
    if (activity) this.setPhase(activity);
    const [inner, task] = event.type === "task_event" ? [event.event, event.task] : [event];
    if (inner.type === "call_progress") {
      const tracked = this.find(inner.id, task);
      if (tracked) tracked.progress = inner.line;
    } else if (event.type === "turn_start") this.begin("Working", at);
    else if (event.type === "user") this.add({ kind: "user", text: event.text });
    else if (event.type === "notice") this.add({ kind: event.level, text: event.text });
    else if (event.type === "request") this.#callsBeforeReply = this.calls.length;
    else if (event.type === "thinking" || event.type === "text") this[event.type] += event.text;
    else if (event.type === "retry") this.#retry(event, at);
    else if (event.type === "reply") this.#endReply(event, at);
    else if (event.type === "call") this.#addCall(event.call, at);
    else if (event.type === "call_state") this.batch.update(event.id, event.state, at);
    else if (event.type === "task") this.#addTask(event.task);
    else if (event.type === "task_event" || event.type === "task_end") this.#applyToTask(event, at);
    else if (event.type === "batch_end") this.#endBatch(at);
    else if (event.type === "turn_end") this.#endTurn(event.outcome, at);
  }

  /** A call of the running batch, or of the task with this id. */
  find(id: CallId, task: string | undefined): TrackedCall | undefined {
    return task === undefined ? this.batch.find(id) : this.batch.tasks.get(task)?.calls.get(id);
  }

  begin(label: string, at: number): void {
    this.phase = { kind: "busy", label };
    this.since = at;
  }

  /** Moves whatever is still in the live area to the scrollback. */
  end(at: number): void {
    this.#addWords(this.text, []);
    this.#addBatch(at);
    this.phase = { kind: "idle" };
  }

  add(item: ScrollbackItem): void {
    this.#items.push(item);
  }

  /** Returns the items that have been added since the last call. */
  take(): ScrollbackItem[] {
    return this.#items.splice(0);
  }

  /** An edit whose diff the gate shows does not show it again under its row. */
  notePreviews(questions: readonly Question[]): void {
    for (const { call, task, preview, rehearsed } of questions) {
      if (task || preview.kind !== "diff") continue;
      const row = this.batch.find(call.id);
      if (row) row.wasPreviewed = true;
      else if (rehearsed) this.#rehearsedEdits.add(keyOf(call));
    }
  }

  /** Says what the running turn or command is doing now. */
  setPhase(label: string): void {
    if (this.phase.kind !== "idle") this.phase = { kind: "busy", label };
  }

  #addCall(call: CallInfo, at: number): void {
    const row = this.batch.add(call, ++this.lastNumber, at);
    if (call.undoable && this.#rehearsedEdits.size > 0) row.wasPreviewed = this.#rehearsedEdits.delete(keyOf(call));
    this.calls.push(row);
  }

  #addTask(info: TaskInfo): void {
    const row = this.batch.rows.get(info.call);
    if (!row) return;
    const task = new TaskView(info, row.number);
    row.tasks.push(task);
    this.batch.tasks.set(info.id, task);
  }

  #applyToTask(event: EventOf<"task_event" | "task_end">, at: number): void {
    const task = this.batch.tasks.get(event.task);
    if (!task) return;
    if (event.type === "task_end") task.ending = { ...event.ending, at };
    else if (event.event.type !== "notice") task.apply(event.event, at);
    else this.add({ kind: event.event.level, text: `#${task.label} ${titleOf(task.info)}: ${event.event.text}` });
  }

  #retry({ waitMs, attempt, reason }: EventOf<"retry">, at: number): void {
    this.#voidReply(at);
    this.phase = { kind: "retry", until: at + waitMs, attempt, reason };
  }

  #endReply({ kept, text, sources, stopReason }: EventOf<"reply">, at: number): void {
    this.setPhase("Working");
    if (!kept) this.#voidReply(at);
    else {
      // Calls that have already ended ran on the server. They are shown first, because the text builds on them.
      if (stopReason !== "tool_use" && this.batch.unfinished === 0) this.#addBatch(at);
      this.#addWords(text, sources);
      this.batch.replyEnded(at);
      this.#callsBeforeReply = this.calls.length;
    }
  }

  #voidReply(at: number): void {
    this.thinking = this.text = "";
    for (const row of this.calls.splice(this.#callsBeforeReply)) this.batch.remove(row, at);
    if (this.batch.rows.size === 0) this.batch = new BatchView();
  }

  /** A server call may outlast its batch, and moves on to the next. */
  #endBatch(at: number): void {
    const open = [...this.batch.rows.values()].filter(({ state }) => !hasEnded(state));
    for (const row of open) this.batch.remove(row, at);
    this.#addBatch(at);
    for (const { call, number, state } of open) {
      this.calls[this.calls.findLastIndex((row) => row.number === number)] = this.batch.add(call, number, at);
      this.batch.update(call.id, state, at);
    }
  }

  #addWords(text: string, sources: readonly Citation[]): void {
    if (this.thinking.trim()) this.add({ kind: "thinking", text: this.thinking });
    if (text.trim() || sources.length > 0) this.add({ kind: "answer", text, sources });
    this.thinking = this.text = "";
  }

  #addBatch(at: number): void {
    this.#rehearsedEdits.clear();
    if (this.batch.rows.size > 0) this.add({ kind: "batch", batch: this.batch, at });
    this.batch = new BatchView();
  }

  #endTurn(outcome: TurnOutcome, at: number): void {
    this.end(at);
    if (outcome.status === "interrupted") this.add({ kind: "warning", text: "Interrupted" });
    if (outcome.status === "unfinished") this.add({ kind: "warning", text: outcome.message });
    if (outcome.status === "failed") this.add({ kind: "error", text: outcome.message });
  }
}
