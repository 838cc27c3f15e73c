import type { Replay, ReplayStep } from "../contract/agent.ts";
import { type Ending, type Result, textOf } from "../contract/call.ts";
import { changesIn } from "../contract/changes.ts";
import type { AgentEvent } from "../contract/event.ts";
import type { JournalRecord } from "../contract/journal.ts";
import { isMedia } from "../contract/media.ts";
import { textIn } from "../contract/model.ts";
import { isOwnNote } from "../loop/notes.ts";
import { readable } from "../workspace/undo-folder.ts";
import type { JournalEntry } from "./format.ts";

const SHOWN_STEPS = 20;
/** More steps are kept than are shown, because a rewind may take the latest ones away. */
const KEPT_STEPS = 100;

interface Step extends ReplayStep {
  readonly turn: number;
  readonly events: [AgentEvent, number][];
  /** A request whose reply has not joined the history. If it never does, its calls were void. */
  isVoid: boolean;
}

/** Follows a journal's records, and turns the latest into the events that the screen would have got at the time. */
export class ReplayRecorder {
  readonly #undoFolder: string;
  #steps: Step[] = [];
  /** For each step that is no longer kept, its turn. */
  #dropped: number[] = [];
  #turn = 0;
  #calls = 0;
  readonly #startedAt = new Map<string, number>();

  constructor(undoFolder: string) {
    this.#undoFolder = undoFolder;
  }

  get replay(): Replay {
    const steps = this.#steps.filter(isWorthShowing);
    return {
      omitted: this.#dropped.length + Math.max(0, steps.length - SHOWN_STEPS),
      steps: steps.slice(-SHOWN_STEPS),
    };
  }

  take(entry: JournalEntry): void {
    if (entry.type === "turn") this.#turn++;
    if (entry.type === "rewind") {
      this.#steps = this.#steps.filter(({ turn }) => turn < entry.turn);
      this.#dropped = this.#dropped.filter((turn) => turn < entry.turn);
    }
    const events = this.#eventsOf(entry, entry.at, "");
    if (entry.type === "turn" || entry.type === "request" || events.some(({ type }) => type === "user"))
      this.#beginStep(entry.type === "request");
    if (entry.type === "call") this.#calls++;
    const step = this.#steps.at(-1);
    if (!step) return;
    if (entry.type === "message" && entry.message.role === "assistant") step.isVoid = false;
    for (const event of events) step.events.push([event, entry.at]);
  }

  #beginStep(isVoid: boolean): void {
    const last = this.#steps.at(-1);
    if (last && !isWorthShowing(last)) this.#steps.pop();
    this.#steps.push({ turn: this.#turn, callsBefore: this.#calls, events: [], isVoid });
    for (const { turn } of this.#steps.splice(0, this.#steps.length - KEPT_STEPS)) this.#dropped.push(turn);
  }

  /** Changes are recorded before they are made, and a call's latest ones may then not be made at all. */
  #withdrawChanges(id: string, task: string): [] {
    const events = this.#steps.at(-1)?.events ?? [];
    const index = events.findLastIndex(([given]) => {
      const [event, from] = given.type === "task_event" ? [given.event, given.task] : [given, ""];
      return event.type === "call_changes" && event.id === id && from === task;
    });
    if (index >= 0) events.splice(index, 1);
    return [];
  }

  /** `task` is the id of the task that made the record, and is empty for the main conversation. */
  #eventsOf(record: JournalRecord, at: number, task: string): AgentEvent[] {
    switch (record.type) {
      case "message": {
        const { role, content } = record.message;
        const texts =
          role === "user" ? content.map((block) => (block.type === "text" ? block.text : "")) : [textIn(content)];
        const type = role === "user" ? "user" : "text";
        return texts.filter((text) => text && !isOwnNote(text)).map((text) => ({ type, text }));
      }
      case "call":
        return [{ type: "call", call: record.call }];
      case "intent":
        this.#startedAt.set(`${task}/${record.id}`, at);
        return [{ type: "call_state", id: record.id, state: { status: "running" } }];
      case "change":
      case "changes": {
        const changes = changesIn(record).map((change) => readable(change, this.#undoFolder));
        return [{ type: "call_changes", id: record.id, changes }];
      }
      case "result": {
        const key = `${task}/${record.id}`;
        const ms = at - (this.#startedAt.get(key) ?? at);
        this.#startedAt.delete(key);
        return [{ type: "call_state", id: record.id, state: endingOf(record.status, record.result, ms) }];
      }
      case "changes_end":
        return record.applied ? [] : this.#withdrawChanges(record.id, task);
      case "undo":
        return [{ type: "notice", level: "info", text: `The changes of turn ${record.turn} were undone.` }];
      case "task":
        return [{ type: "task", task: record.task }];
      case "task_record": {
        const events = this.#eventsOf(record.record, at, record.task);
        return events.map((event) => ({ type: "task_event", task: record.task, event }));
      }
      case "task_end":
        return [{ type: "task_end", task: record.task, ending: record.ending }];
      case "turn":
        return task ? [{ type: "turn_start" }] : [];
      case "reply":
        return task ? [{ type: "spent", usage: record.usage }] : [];
      default:
        return [];
    }
  }
}

const isWorthShowing = ({ isVoid, events }: Step): boolean => !isVoid && events.length > 0;

function endingOf(status: Ending["status"], whole: Result, ms: number): Ending {
  // Images and PDFs would keep far more memory than the screen has use for.
  const media = whole.content.filter(isMedia).map(({ type }) => `[${type}]`);
  const text = [textOf(whole), ...media].filter(Boolean).join("\n");
  const result: Result = { content: [{ type: "text", text }], isError: whole.isError };
  // A journal does not say who denied a call.
  if (status === "denied") return { status, result, by: "user", rules: [] };
  return status === "skipped" ? { status, result } : { status, result, ms };
}
