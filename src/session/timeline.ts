import { type CallId, type CallInfo, textOf, toolLabel } from "../contract/call.ts";
import { ChangeLog, worthNaming } from "../contract/changes.ts";
import { kindOf } from "../contract/footprint.ts";
import type { JournalRecord } from "../contract/journal.ts";
import { isMedia } from "../contract/media.ts";
import type { Block, Message } from "../contract/model.ts";
import type { TracedCall } from "../contract/reports.ts";
import type { TaskEnding, TaskInfo, TaskReport } from "../contract/task.ts";
import { keepStart } from "../contract/text.ts";
import type { Totals } from "../contract/usage.ts";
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

type Placed<Type> = Extract<JournalRecord, { type: Type }> & Position;

/** A prompt that began a turn. */
export type PastPrompt = Omit<Position, "request"> & { readonly text: string };

interface RecordedTurn extends Position {
  /** Its first text from the user's side, which may be one of the agent's own notes. */
  opening?: string;
  prompt?: PastPrompt;
  stopReason?: string;
  isRewound?: true;
}

export interface RecordedRequest extends Position {
  readonly model: string;
  readonly purpose: "reply" | "summary";
  readonly attempts: Placed<"reply">[];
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

export interface RecordedTask extends TaskInfo, Position {
  readonly timeline: Timeline;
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
  readonly hooks: Placed<"hook">[] = [];
  readonly undos: (Extract<JournalRecord, { type: "undo" }> & { readonly latestTurn: number })[] = [];
  readonly changeLog: ChangeLog;
  /** The text that the conversation began with. */
  title: string | undefined;
  /** The times of its first and last records. */
  span: { readonly from: number; readonly to: number } | undefined;
  readonly #keepsText: boolean;
  readonly #calls = new Map<CallId, RecordedCall>();
  /** This history is given only the replies, to add them up. */
  readonly #replies = new History();

  /** Only `undo` records need the log to know the workspace. */
  constructor({ keepsText = false, changeLog = new ChangeLog("/") } = {}) {
    this.#keepsText = keepsText;
    this.changeLog = changeLog;
  }

  get totals(): Totals {
    return this.#replies.totals;
  }

  /** The calls of the conversation and of its tasks, but not those that only ran tasks. */
  callsWithTasks(): RecordedCall[] {
    const ranTasks = new Set(this.tasks.map(({ call }) => call));
    const ofTasks = this.tasks.flatMap(({ timeline, turn }) => timeline.calls.map((call) => ({ ...call, turn })));
    return [...this.calls.filter(({ call }) => !ranTasks.has(call.id)), ...ofTasks];
  }

  takeAll(records: Iterable<TimedRecord>): this {
    for (const record of records) this.take(record);
    return this;
  }

  take(record: TimedRecord): void {
    const { at = 0 } = record;
    const here = { turn: this.turns.length, request: this.requests.length, at };
    const turn = this.turns.at(-1);
    this.span = { from: this.span?.from ?? at, to: at };
    this.changeLog.take(record);
    switch (record.type) {
      case "turn":
        this.turns.push({ ...here, turn: here.turn + 1 });
        break;
      case "turn_end":
        if (turn) turn.stopReason = record.stopReason;
        break;
      case "rewind":
        for (const later of this.turns) if (later.turn >= record.turn) later.isRewound = true;
        break;
      case "message": {
        const { role, content } = record.message;
        const text = promptIn(record.message);
        this.title ??= text;
        if (turn && text && !turn.stopReason) turn.opening ??= text;
        if (turn && text && !isOwnNote(text)) turn.prompt ??= { turn: here.turn, text, at };
        if (this.#keepsText) this.messages.push({ ...here, role, content: content.filter(holdsOnlyText) });
        break;
      }
      case "request":
        this.requests.push({ ...here, model: record.options.model, purpose: "reply", attempts: [] });
        break;
      case "side_request":
        this.requests.push({ ...here, model: record.body.model, purpose: "summary", attempts: [] });
        break;
      case "reply":
        this.requests.at(-1)?.attempts.push({ ...record, ...here });
        this.#replies.replay(record);
        break;
      case "call":
        this.#addCall(this.#keepsText ? record.call : { ...record.call, input: null }, here);
        break;
      case "intent":
      case "result":
        this.#advanceCall(record, at);
        break;
      case "hook":
        this.hooks.push({ ...record, ...here });
        break;
      case "undo":
        this.undos.push({ ...record, latestTurn: here.turn });
        break;
      case "task":
        this.tasks.push({ ...record.task, ...here, timeline: new Timeline({ keepsText: this.#keepsText }) });
        break;
      case "task_record":
      case "task_end": {
        const task = this.tasks.findLast(({ id }) => id === record.task);
        if (record.type === "task_record") {
          task?.timeline.take({ ...record.record, at });
          if (record.record.type === "hook") this.hooks.push({ ...record.record, ...here });
          this.#replies.replay(record);
        } else if (task) task.ending = record.ending;
        break;
      }
    }
  }

  #addCall(call: CallInfo, here: Position): void {
    const number = this.calls.length + 1;
    const recorded: RecordedCall = { ...here, number, call, children: [], status: "not_executed" };
    this.calls.push(recorded);
    this.#calls.set(call.id, recorded);
    if (call.parent) this.#calls.get(call.parent)?.children.push(recorded);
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

const holdsOnlyText = (block: Block): boolean =>
  block.type === "tool_result" ? !Array.isArray(block.content) : !isMedia(block);

function promptIn({ role, content }: Message): string {
  const first = content.find((block) => !isMedia(block));
  return role === "user" && first?.type === "text" ? first.text : "";
}

export const callLabel = (call: CallInfo): string => `${toolLabel(call)} ${keepStart(call.summary, 200)}`.trim();

/** Whether the call is an action whose changes undo cannot take back. */
export const isIrreversible = ({ footprint, undoable }: CallInfo): boolean =>
  footprint !== undefined && kindOf(footprint) !== "observation" && !undoable;

/** What a task has done, from its records as they are made or as a journal holds them after a crash. */
export function effectsOf(
  { changeLog, started, ended }: Timeline,
  root: string,
): Pick<TaskReport, "changed" | "possiblyChanged" | "actions" | "denied"> {
  const changes = worthNaming(changeLog.changes);
  const pathsWhere = (isCertain: boolean): Set<string> =>
    new Set(changes.flatMap((change) => (change.isCertain === isCertain ? displayPath(root, change.path) : [])));
  const changed = pathsWhere(true);
  const actions = started.filter(({ call }) => isIrreversible(call));
  return {
    changed: [...changed],
    possiblyChanged: [...pathsWhere(false)].filter((path) => !changed.has(path)),
    actions: actions.map(({ call, status }) => `${callLabel(call)} (${status.replace("_", " ")})`),
    denied: ended.filter(({ status }) => status === "denied").map(({ call }) => callLabel(call)),
  };
}
