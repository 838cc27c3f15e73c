import { type CallId, type CallInfo, textOf, toolLabel } from "../contract/call.ts";
import { ChangeLog, worthNaming } from "../contract/changes.ts";
import { kindOf } from "../contract/footprint.ts";
import type { JournalRecord } from "../contract/journal.ts";
import { isMedia } from "../contract/media.ts";
import type { Block, Message } from "../contract/model.ts";
import type { TracedCall } from "../contract/reports.ts";
import type { TaskEnding, TaskInfo, TaskReport } from "../contract/task.ts";
import { keepStart } from "../contract/text.ts";
import type { Totals, Usage } from "../contract/usage.ts";
import { History } from "../loop/history.ts";
import { isOwnNote } from "../loop/notes.ts";
import { displayPath } from "../workspace/identity.ts";

/** A record has a time only once it is in a journal. */
export type TimedRecord = JournalRecord & { readonly at?: number };

/** Where something stands in its conversation: the numbers of the latest turn and request, counted from 1. */
interface Position {
  readonly turn: number;
  readonly request: number;
  readonly at: number;
}

/** A prompt that began a turn. */
export type PastPrompt = Omit<Position, "request"> & { readonly text: string };

interface RecordedTurn {
  readonly turn: number;
  readonly at: number;
  /** Its first text from the user's side, which may be one of the agent's own notes. */
  opening?: string;
  prompt?: PastPrompt;
  stopReason?: string;
  isRewound?: true;
}

interface RecordedRequest {
  readonly turn: number;
  readonly at: number;
  readonly model: string;
  readonly purpose: "reply" | "summary";
  readonly attempts: { readonly at: number; readonly stopReason: string; readonly usage: Usage }[];
}

export interface RecordedCall extends Position {
  readonly number: number;
  readonly call: CallInfo;
  readonly children: RecordedCall[];
  status: TracedCall["status"];
  startedAt?: number;
  endedAt?: number;
  result?: string;
  /** The last call that it waited for. */
  after?: RecordedCall;
}

export interface RecordedTask extends Position {
  readonly task: TaskInfo;
  readonly timeline: TaskTimeline;
  /** Absent if the agent stopped before the task ended. */
  ending?: TaskEnding;
}

/**
 * What has happened in a conversation, gathered from its records. It never holds images, PDFs or copies of the history.
 * Without `keepsText`, it holds no messages, inputs or results either.
 */
export class Timeline {
  readonly turns: RecordedTurn[] = [];
  readonly requests: RecordedRequest[] = [];
  readonly messages: (Message & Position)[] = [];
  /** The calls in the order in which they became known, in which they started, and in which they ended. */
  readonly calls: RecordedCall[] = [];
  readonly started: RecordedCall[] = [];
  readonly ended: RecordedCall[] = [];
  readonly tasks: RecordedTask[] = [];
  /** Those of its tasks too. */
  readonly hooks: { readonly turn: number; readonly at: number; readonly command: string; readonly ms: number }[] = [];
  readonly undos: (Extract<JournalRecord, { type: "undo" }> & { readonly latestTurn: number })[] = [];
  readonly #keepsText: boolean;
  readonly #calls = new Map<CallId, RecordedCall>();
  readonly #tasks = new Map<string, RecordedTask>();
  /** This history is given only the replies, to add them up. */
  readonly #replies = new History();

  constructor({ keepsText = false } = {}) {
    this.#keepsText = keepsText;
  }

  get totals(): Totals {
    return this.#replies.totals;
  }

  /** The calls of the conversation and of its tasks, but not those that only ran tasks. */
  callsWithTasks(): RecordedCall[] {
    const ranTasks = new Set(this.tasks.map(({ task }) => task.call));
    const ofTasks = this.tasks.flatMap(({ timeline, turn }) => timeline.calls.map((call) => ({ ...call, turn })));
    return [...this.calls.filter(({ call }) => !ranTasks.has(call.id)), ...ofTasks];
  }

  takeAll(records: Iterable<TimedRecord>): this {
    for (const record of records) this.take(record);
    return this;
  }

  /** Fields are named one by one here, because spreading an object into a larger one doubles the time for a journal. */
  take(record: TimedRecord, at = record.at ?? 0): void {
    const turn = this.turns.length;
    const request = this.requests.length;
    const current = this.turns.at(-1);
    switch (record.type) {
      case "turn":
        this.turns.push({ turn: turn + 1, at });
        break;
      case "turn_end":
        if (current) current.stopReason = record.stopReason;
        break;
      case "rewind":
        for (const later of this.turns) if (later.turn >= record.turn) later.isRewound = true;
        break;
      case "message": {
        const { role, content } = record.message;
        const text = promptIn(record.message);
        if (current && text && !current.stopReason) current.opening ??= text;
        if (current && text && !isOwnNote(text)) current.prompt ??= { turn, text, at };
        if (this.#keepsText) this.messages.push({ turn, request, at, role, content: content.filter(holdsOnlyText) });
        break;
      }
      case "request":
        this.requests.push({ turn, at, model: record.options.model, purpose: "reply", attempts: [] });
        break;
      case "side_request":
        this.requests.push({ turn, at, model: record.body.model, purpose: "summary", attempts: [] });
        break;
      case "reply":
        this.requests.at(-1)?.attempts.push({ at, stopReason: record.stopReason, usage: record.usage });
        this.#replies.replay(record);
        break;
      case "call": {
        const call = this.#keepsText ? record.call : { ...record.call, input: null };
        const number = this.calls.length + 1;
        const recorded: RecordedCall = { turn, request, at, number, call, children: [], status: "not_executed" };
        this.calls.push(recorded);
        this.#calls.set(call.id, recorded);
        if (call.parent) this.#calls.get(call.parent)?.children.push(recorded);
        break;
      }
      case "intent":
      case "result":
        this.#advanceCall(record, at);
        break;
      case "hook":
        this.hooks.push({ turn, at, command: record.command, ms: record.ms });
        break;
      case "undo":
        this.undos.push({ ...record, latestTurn: turn });
        break;
      case "task": {
        const timeline = new TaskTimeline({ keepsText: this.#keepsText });
        const recorded = { turn, request, at, task: record.task, timeline };
        this.tasks.push(recorded);
        this.#tasks.set(record.task.id, recorded);
        break;
      }
      case "task_record":
        this.#tasks.get(record.task)?.timeline.take(record.record, at);
        if (record.record.type === "hook") this.take(record.record, at);
        this.#replies.replay(record);
        break;
      case "task_end": {
        const recorded = this.#tasks.get(record.task);
        if (recorded) recorded.ending = record.ending;
        break;
      }
    }
  }

  #advanceCall(record: Extract<JournalRecord, { type: "intent" | "result" }>, at: number): void {
    const recorded = this.#calls.get(record.id);
    if (!recorded) return;
    if (record.type === "intent") {
      recorded.status = "possibly_run";
      recorded.startedAt = at;
      this.started.push(recorded);
    } else {
      recorded.status = record.status;
      recorded.endedAt = at;
      if (this.#keepsText) recorded.result = textOf(record.result);
      if (record.after) recorded.after = this.#calls.get(record.after);
      this.ended.push(recorded);
    }
  }
}

/** What a task has done, from its records as they are made or as a journal holds them after a crash. */
export class TaskTimeline extends Timeline {
  /** The times of its first and last records. */
  firstAt: number | undefined;
  lastAt: number | undefined;
  // A task has no `undo` records of its own, and only those need the log to know the workspace.
  readonly #changeLog = new ChangeLog("/");

  override take(record: TimedRecord, at = record.at ?? 0): void {
    super.take(record, at);
    this.#changeLog.take(record);
    this.firstAt ??= at;
    this.lastAt = at;
  }

  effects(root: string): Pick<TaskReport, "changed" | "possiblyChanged" | "actions" | "denied"> {
    const changes = worthNaming(this.#changeLog.changes);
    const pathsWhere = (isCertain: boolean): Set<string> =>
      new Set(changes.flatMap((change) => (change.isCertain === isCertain ? displayPath(root, change.path) : [])));
    const changed = pathsWhere(true);
    const actions = this.started.filter(({ call }) => isIrreversible(call));
    return {
      changed: [...changed],
      possiblyChanged: [...pathsWhere(false)].filter((path) => !changed.has(path)),
      actions: actions.map(({ call, status }) => `${callLabel(call)} (${status.replace("_", " ")})`),
      denied: this.ended.filter(({ status }) => status === "denied").map(({ call }) => callLabel(call)),
    };
  }
}

const holdsOnlyText = (block: Block): boolean =>
  block.type === "tool_result" ? !Array.isArray(block.content) : !isMedia(block);

export function promptIn({ role, content }: Message): string {
  const first = content.find((block) => !isMedia(block));
  return role === "user" && first?.type === "text" ? first.text : "";
}

export const callLabel = (call: CallInfo): string => `${toolLabel(call)} ${keepStart(call.summary, 200)}`.trim();

/** Whether the call is an action whose changes undo cannot take back. */
export const isIrreversible = ({ footprint, undoable }: CallInfo): boolean =>
  footprint !== undefined && kindOf(footprint) !== "observation" && !undoable;
