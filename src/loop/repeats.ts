import { createHash } from "node:crypto";
import { type Call, type Result, textOf } from "../contract/call.ts";
import { fieldsOf, isRecord } from "../contract/json.ts";

/** What a turn remembers of its steps, to notice that it goes round in circles. It is plain data, which `map` stores. */
export interface Repeats {
  /** The digests of the latest steps. */
  recent: string[];
  /** How many steps in a row have brought nothing new. */
  stale: number;
  /** How many of those have come since the model last waited or lost its results to a summary. */
  idle: number;
  /** How many replies in a row have held a single call. */
  singleCalls: number;
}

/** One reply's calls and their results. */
export interface Step {
  readonly stopReason: string;
  readonly calls: readonly Call[];
  readonly results: readonly Result[];
  /** How long the results took once the reply was whole. */
  readonly ms: number;
}

export const noRepeats = (): Repeats => ({ recent: [], stale: 0, idle: 0, singleCalls: 0 });

const REMEMBERED_STEPS = 100;
/** Trying a thing once more is ordinary, so a step is stale only from its third time. */
const FREE_TRIES = 2;
/** One call that is sent over and over is pointed out after its fourth time, and ends the turn after its tenth. */
const IDLE = { warn: 2, stop: 8 };
/** A model that waits between its tries is polling, and gets far longer. */
const STALE = { warn: 180, stop: 200 };
const SINGLE_CALLS_PER_REMINDER = 5;

/** Counts a step, and says what the loop has to do about it, if anything. */
export function countStep(repeats: Repeats, step: Step): "warn" | "stop" | "remind-to-batch" | undefined {
  const digest = digestOf(step);
  const isStale = repeats.recent.filter((earlier) => earlier === digest).length >= FREE_TRIES;
  const hasWaited = isWait(step);
  repeats.recent = [...repeats.recent.slice(1 - REMEMBERED_STEPS), digest];
  repeats.stale = isStale ? repeats.stale + 1 : 0;
  repeats.idle = isStale && !hasWaited ? repeats.idle + 1 : 0;
  repeats.singleCalls = isSingleCall(step) && !isStale ? repeats.singleCalls + 1 : 0;
  if (repeats.idle >= IDLE.stop || repeats.stale >= STALE.stop) return "stop";
  if (repeats.idle === IDLE.warn || repeats.stale === STALE.warn) return "warn";
  const isDue = repeats.singleCalls > 0 && repeats.singleCalls % SINGLE_CALLS_PER_REMINDER === 0;
  return isDue ? "remind-to-batch" : undefined;
}

/** A step waited if it asked for a pause and got one, or if it was slow and succeeded, as a user's tool for waiting is. */
function isWait({ calls, results, ms }: Step): boolean {
  const asksForPause = calls.some(({ name, input }) => {
    const { command, action } = fieldsOf(input);
    return name === "wait" || action === "wait" || (typeof command === "string" && /\bsleep\b/.test(command));
  });
  return asksForPause ? ms >= 500 : ms >= 5000 && !results.some(({ isError }) => isError);
}

function isSingleCall({ calls }: Step): boolean {
  const [call] = calls;
  if (!call || calls.length > 1) return false;
  return !["batch_tool", "run_program", "delegate"].includes(call.name) && fieldsOf(call.input).each === undefined;
}

/** Two steps have the same digest if they differ only in the order of their calls or of an input's keys. */
function digestOf({ stopReason, calls, results }: Step): string {
  const sortKeys = (_: string, value: unknown): unknown =>
    isRecord(value) ? Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1))) : value;
  const ids = new Set(calls.map(({ id }) => id));
  const digests = calls.map(({ name, toolset, input }, index) => {
    const result = results[index];
    const media = result?.content.filter(({ type }) => type !== "text");
    return hash(JSON.stringify([name, toolset, input, result && stableText(result, ids), media], sortKeys));
  });
  return hash([stopReason, ...digests.sort()].join());
}

const hash = (text: string): string => createHash("sha256").update(text).digest("base64url").slice(0, 12);

/** The name of a saved output, and the number of a job. */
const OWN_NUMBERS = /\/[0-9a-z]{8,9}-\d{1,9}\.txt\b|\[Job \d+/g;
const TIMES = /(?<![\d.])\d{1,9}(?:\.\d{1,9})? ?(?:ms|s|seconds)\b|\d\d:\d\d:\d\d(?:\.\d{1,9})?/g;
const TEMPORARY_NAMES = /\/tmp\/[\w.-]+|\b(?:pid|process|node)[ :=]{1,2}\d+/gi;

/** A request's id, an address or a time stamp. A short number is kept, since it may be a count that shows progress. */
const isId = (word: string): boolean => word.length >= 10 && /\d/.test(word);

/** A result's text without what differs each time, although nothing has changed. A success may mean any of its numbers. */
function stableText(result: Result, callIds: ReadonlySet<string>): string {
  const text = textOf(result).replace(OWN_NUMBERS, "");
  if (!result.isError) return text;
  const plain = text.replace(TIMES, "").replace(TEMPORARY_NAMES, "");
  return plain.replace(/[\w-]+/g, (word) => (callIds.has(word) || isId(word) ? "" : word));
}
