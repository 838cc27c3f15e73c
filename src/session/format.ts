import * as z from "zod";
import type { KnownFile } from "../contract/changes.ts";
import { tryParseJson, UsageError } from "../contract/errors.ts";
import { MODES } from "../contract/gate.ts";
import type { JournalRecord } from "../contract/journal.ts";
import { type Fields, fieldsOf } from "../contract/json.ts";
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

const text = z.string();
const number = z.number();
const anyObject = z.object({});
const texts = z.array(text);
const digest = text.regex(/^[0-9a-f]{64}$/);
const content = z.array(z.object({ type: text }));
const message = z.object({ role: z.enum(["user", "assistant"]), content });
const attributes = text.regex(/^[\w-]*$/).optional();
const state = z.discriminatedUnion("kind", [
  z.object({ kind: z.literal("file"), digest, mode: number.optional(), attributes }),
  z.object({ kind: z.literal("folder"), mode: number.optional(), attributes }),
  z.object({ kind: z.literal("link"), target: text, attributes }),
  z.object({ kind: z.literal("tree"), copy: text.refine(isTreeName), attributes }),
]);
const change = z.object({ path: text, before: state.nullable(), after: state.nullable() });

/** Only the fields that readers rely on are checked. */
const FIELDS: Record<JournalRecord["type"], z.ZodRawShape> = {
  turn: {},
  turn_end: { stopReason: text },
  prefix: { prefix: z.object({ system: text, tools: z.array(anyObject) }), basis: z.object({ instructions: text }) },
  message: { message },
  compaction: { messages: z.array(message) },
  rewind: { turn: number, messages: z.array(message) },
  request: { options: z.object({ model: text }) },
  side_request: { body: z.object({ model: text }) },
  reply: { stopReason: text, usage: anyObject, calls: number },
  call: { call: z.object({ id: text, name: text, summary: text }) },
  intent: { id: text },
  result: { id: text, status: text, result: z.object({ content }) },
  changes: { id: text, changes: z.array(change) },
  changes_end: { id: text, applied: z.boolean() },
  change: { id: text, path: text, before: digest.nullable(), after: digest, folders: texts.optional() },
  hook: { command: text, ms: number },
  job: { job: number, status: text },
  consent: { mode: z.enum(MODES), rules: texts },
  date: { date: text },
  task: { task: z.object({ id: text, call: text, title: text, prompt: text }) },
  task_record: { task: text, record: z.custom((record) => isOfTask(fieldsOf(record))) },
  task_end: { task: text, ending: z.object({ status: text, answer: text, changed: texts }) },
  undo: { turn: number, paths: texts, passed: texts.optional() },
};

const reread = z.object({ lines: z.array(z.array(z.unknown())) });
const knownFile = z.object({ digest: digest.nullable(), reread: reread.optional() });
const commonFields = z.object({ n: number, at: number, known: z.record(text, knownFile).optional() });
/** Without compiling, the checks would take as long as parsing does. It waits until a journal is read. */
let compiled: Map<unknown, z.ZodType> | undefined;

function isEntry(value: unknown): value is JournalEntry {
  compiled ??= new Map(Object.entries(FIELDS).map(([type, own]) => [type, z.compile(commonFields.extend(own))]));
  return z.validate(compiled.get(fieldsOf(value).type) ?? z.never(), value);
}

/** A task's record has no number and no time of its own. */
const isOfTask = (record: Fields): boolean => record.type !== "task_record" && isEntry({ ...record, n: 0, at: 0 });
