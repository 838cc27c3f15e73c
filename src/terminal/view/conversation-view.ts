import { type Call, hasEnded } from "../../contract/call.ts";
import type { FileDiff } from "../../contract/changes.ts";
import type { AgentEvent, Citation, TurnOutcome } from "../../contract/event.ts";
import type { Question } from "../../contract/gate.ts";
import type { TaskInfo } from "../../contract/task.ts";
import type { Line } from "../text/line.ts";
import { BatchView, type CallRow } from "./batch-view.ts";
import { taskTitle } from "./task-lines.ts";
import { TaskView } from "./task-view.ts";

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
  /**
   * The number of the latest call. Calls of a discarded reply count too, so that the numbers match those of `trace`.
   */
  lastNumber = 0;
  #items: ScrollbackItem[] = [];
  #callsBeforeReply = 0;
  /** The edits that the gate has shown before their program made them. */
  readonly #rehearsedEdits = new Set<string>();

  apply(event: AgentEvent, at: number): void {
    switch (event.type) {
      case "turn_start":
        this.begin("Working", at);
        break;
      case "user":
        this.add({ kind: "user", text: event.text });
        break;
      case "request":
        this.#callsBeforeReply = this.calls.length;
        this.setPhase("Waiting for the model");
        break;
      case "thinking":
      case "text":
        this[event.type] += event.text;
        this.setPhase(event.type === "text" ? "Writing" : "Thinking");
        break;
      case "composing":
        this.setPhase(`Preparing ${event.name}`);
        break;
      case "retry":
        this.#voidReply(at);
        this.phase = { kind: "retry", until: at + event.waitMs, attempt: event.attempt, reason: event.reason };
        break;
      case "reply":
        if (!event.kept) this.#voidReply(at);
        else this.#keepReply(event, at);
        this.setPhase("Working");
        break;
      case "call": {
        const row = this.batch.add(event.call, ++this.lastNumber, at);
        if (event.call.undoable && this.#rehearsedEdits.size > 0)
          row.wasPreviewed = this.#rehearsedEdits.delete(keyOf(event.call));
        this.calls.push(row);
        break;
      }
      case "call_state":
        this.batch.update(event.id, event.state, at);
        break;
      case "call_progress": {
        const row = this.batch.find(event.id);
        if (row) row.progress = event.line;
        break;
      }
      case "task":
        this.#addTask(event.task);
        break;
      case "task_event":
        this.#applyToTask(event.task, event.event, at);
        break;
      case "task_end":
        this.batch.tasks.get(event.task)?.end(event.ending, at);
        break;
      case "batch_end":
        this.#endBatch(at);
        break;
      case "notice":
        this.add({ kind: event.level, text: event.text });
        break;
      case "turn_end":
        this.end(at);
        this.#addOutcome(event.outcome);
        break;
    }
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

  #addTask(info: TaskInfo): void {
    const row = this.batch.rows.get(info.call);
    if (!row) return;
    const task = new TaskView(info, row.number);
    row.tasks.push(task);
    this.batch.tasks.set(info.id, task);
  }

  #applyToTask(id: string, event: AgentEvent, at: number): void {
    const task = this.batch.tasks.get(id);
    task?.apply(event, at);
    if (task && event.type === "notice")
      this.add({ kind: event.level, text: `#${task.label} ${taskTitle(task.info.title).text}: ${event.text}` });
  }

  #keepReply({ text, sources, stopReason }: Extract<AgentEvent, { type: "reply" }>, at: number): void {
    // Calls that have already ended ran on the server. They are shown first, because the text builds on them.
    if (stopReason !== "tool_use" && this.batch.unfinished === 0) this.#addBatch(at);
    this.#addWords(text, sources);
    this.batch.replyEnded(at);
    this.#callsBeforeReply = this.calls.length;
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

  #addOutcome(outcome: TurnOutcome): void {
    if (outcome.status === "interrupted") this.add({ kind: "warning", text: "Interrupted" });
    if (outcome.status === "unfinished") this.add({ kind: "warning", text: outcome.message });
    if (outcome.status === "failed") this.add({ kind: "error", text: outcome.message });
  }
}
