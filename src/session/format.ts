import type { KnownFile } from "../contract/changes.ts";
import { tryParseJson, UsageError } from "../contract/errors.ts";
import { MODES } from "../contract/gate.ts";
import type { JournalRecord } from "../contract/journal.ts";
import { type Fields, fieldsOf, isRecord } from "../contract/json.ts";
import { linesOf } from "../workspace/file-chunks.ts";
import { isTreeName } from "../workspace/undo-folder.ts";

export const FORMAT = "parallel-agent-journal";
/** Each version only adds records and fields, so every record of an earlier one means the same in it. */
export const VERSION = 3;

export interface Header {
  readonly format: typeof FORMAT;
  readonly version: number;
  readonly root: string;
  /** Set if this is no conversation but a run of `map`, kept for undo. It is the name of the run's output. */
  readonly map?: string;
}

/** A record as it is stored: `n` counts the records from 1, so that a lost line is noticed. */
export type JournalEntry = JournalRecord & {
  readonly n: number;
  readonly at: number;
  /** What the conversation has learned about files since the record before, by their real paths. */
  readonly known?: Readonly<Record<string, KnownFile>>;
};

/** Reads a journal one line at a time, so that its size does not matter. It throws at a line that is damaged. */
export class JournalReader implements Iterable<JournalEntry> {
  /** It is set ahead of the first entry, and stays absent if the file was cut before its first line ended. */
  header: Header | undefined;
  /** The length of the lines that have been read. What follows the last of them was torn by a crash. */
  wholeBytes = 0;
  /** False if an editor has saved the last line without its line feed. */
  endsInLineFeed = true;
  readonly #path: string;

  constructor(path: string) {
    this.#path = path;
  }

  *[Symbol.iterator](): Generator<JournalEntry> {
    let number = 0;
    let previous: JournalEntry | undefined;
    const damaged = (how: string): UsageError =>
      new UsageError(`${this.#path} is damaged: line ${number} ${how}. It has been left untouched.`);
    for (const line of linesOf(this.#path)) {
      number++;
      const text = line.toString().trim();
      const value = tryParseJson(text);
      const isWhole = line.at(-1) === 0x0a;
      if (value === undefined && !isWhole && (this.header || `{"format":"${FORMAT}"`.startsWith(text.slice(0, 20))))
        return;
      this.wholeBytes += line.length;
      this.endsInLineFeed = isWhole;
      if (text === "") continue;
      if (!this.header) {
        this.header = checkHeader(value, this.#path);
        continue;
      }
      if (!isEntry(value)) throw damaged(value === undefined ? "is not JSON" : "is not a valid record");
      const expected = (previous?.n ?? 0) + 1;
      if (followsUnwrittenReply(value, previous)) yield { ...value, n: expected };
      else if (value.n !== expected) throw damaged(`is record ${value.n} where ${expected} belongs`);
      previous = migrated(value);
      yield previous;
    }
  }
}

/**
 * Version 0.1.0 skipped a number when a reply's input was nested too deeply to be written, and ended the turn in an error.
 * None of that reply's calls ran. A second copy of the turn's end, which changes nothing, takes the free number.
 */
function followsUnwrittenReply(entry: JournalEntry, previous: JournalEntry | undefined): boolean {
  const isAfterCalls = previous?.type === "reply" && previous.calls > 0;
  return isAfterCalls && entry.n === previous.n + 2 && entry.type === "turn_end" && entry.stopReason === "error";
}

/** Version 0.1.0 did not mark the calls that undo reverts. In that version they were the calls of these two tools. */
function migrated(entry: JournalEntry): JournalEntry {
  const isFileTool = entry.type === "call" && ["edit_file", "write_file"].includes(entry.call.name);
  return isFileTool ? { ...entry, call: { ...entry.call, undoable: true } } : entry;
}

function checkHeader(value: unknown, path: string): Header {
  const { format, version, root, map } = fieldsOf(value);
  if (format === FORMAT && typeof version === "number" && version > VERSION) {
    throw new UsageError(
      `${path} was written by a newer parallel-agent (journal version ${version}). Upgrade to open it. It has been left untouched.`,
    );
  }
  if (format === FORMAT && (version === 1 || version === 2 || version === VERSION) && typeof root === "string")
    return { format, version, root, ...(typeof map === "string" && { map }) };
  throw new UsageError(`${path} is damaged: line 1 is not a journal's header. It has been left untouched.`);
}

const isText = (value: unknown): boolean => typeof value === "string";
const isDigest = (value: unknown): boolean => typeof value === "string" && /^[0-9a-f]{64}$/.test(value);
const isList = (value: unknown, isItem: (item: unknown) => boolean): boolean =>
  Array.isArray(value) && value.every(isItem);
const hasBlocks = (value: unknown): value is Fields =>
  isRecord(value) && isList(value.content, (block) => isRecord(block) && isText(block.type));
const isMessage = (value: unknown): boolean =>
  hasBlocks(value) && (value.role === "user" || value.role === "assistant");

const isDigestOrNull = (value: unknown): boolean => value === null || isDigest(value);
const isKnownFile = (value: unknown): boolean =>
  isRecord(value) &&
  isDigestOrNull(value.digest) &&
  (value.reread === undefined || (isRecord(value.reread) && isList(value.reread.lines, Array.isArray)));

function isPathState(value: unknown): boolean {
  if (!isRecord(value)) return value === null;
  const { kind, digest, target, copy, mode = 0, attributes = "" } = value;
  if (typeof attributes !== "string" || /[^\w-]/.test(attributes)) return false;
  if (kind === "link") return isText(target);
  if (kind === "tree") return typeof copy === "string" && isTreeName(copy);
  return typeof mode === "number" && (kind === "folder" || (kind === "file" && isDigest(digest)));
}

const isPathChange = (value: unknown): boolean =>
  isRecord(value) && isText(value.path) && isPathState(value.before) && isPathState(value.after);

// These are written by hand, because loading zod would slow down `sessions`, `trace`, `diff` and `undo`.
const SHAPES: Record<JournalRecord["type"], (record: Fields) => boolean> = {
  turn: () => true,
  turn_end: ({ stopReason }) => isText(stopReason),
  prefix: ({ prefix, basis }) =>
    isRecord(prefix) &&
    isText(prefix.system) &&
    isList(prefix.tools, isRecord) &&
    isRecord(basis) &&
    isText(basis.instructions),
  message: ({ message }) => isMessage(message),
  compaction: ({ messages }) => isList(messages, isMessage),
  rewind: ({ turn, messages }) => typeof turn === "number" && isList(messages, isMessage),
  request: ({ options }) => isRecord(options) && isText(options.model),
  side_request: ({ body }) => isRecord(body) && isText(body.model),
  reply: ({ stopReason, usage, calls }) => isText(stopReason) && isRecord(usage) && typeof calls === "number",
  call: ({ call }) => isRecord(call) && [call.id, call.name, call.summary].every(isText),
  intent: ({ id }) => isText(id),
  result: ({ id, status, result }) => isText(id) && isText(status) && hasBlocks(result),
  changes: ({ id, changes }) => isText(id) && isList(changes, isPathChange),
  changes_end: ({ id, applied }) => isText(id) && typeof applied === "boolean",
  change: ({ id, path, before, after, folders = [] }) =>
    isText(id) && isText(path) && isDigestOrNull(before) && isDigest(after) && isList(folders, isText),
  hook: ({ command, ms }) => isText(command) && typeof ms === "number",
  job: ({ job, status }) => typeof job === "number" && isText(status),
  consent: ({ mode, rules }) => MODES.some((it) => it === mode) && isList(rules, isText),
  date: ({ date }) => isText(date),
  task: ({ task }) => isRecord(task) && [task.id, task.call, task.title, task.prompt].every(isText),
  task_record: ({ task, record }) =>
    isText(task) && isRecord(record) && record.type !== "task_record" && hasItsShape(record),
  task_end: ({ task, ending }) =>
    isText(task) &&
    isRecord(ending) &&
    isText(ending.status) &&
    isText(ending.answer) &&
    isList(ending.changed, isText),
  undo: ({ turn, paths, passed = [] }) => typeof turn === "number" && isList(paths, isText) && isList(passed, isText),
};
const shapes = new Map(Object.entries(SHAPES));

function isEntry(value: unknown): value is JournalEntry {
  if (!isRecord(value) || typeof value.n !== "number" || typeof value.at !== "number") return false;
  if (value.known !== undefined && !(isRecord(value.known) && Object.values(value.known).every(isKnownFile)))
    return false;
  return hasItsShape(value);
}

function hasItsShape(record: Fields): boolean {
  return shapes.get(String(record.type))?.(record) ?? false;
}
