import { UsageError } from "./errors.ts";

/** A JSON object of which nothing is known yet. */
export type Fields = Record<string, unknown>;

export const isRecord = (value: unknown): value is Fields =>
  typeof value === "object" && value !== null && !Array.isArray(value);

export const fieldsOf = (value: unknown): Fields => (isRecord(value) ? value : {});

export const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

export const partOf = (whole: unknown, key: string | number): unknown =>
  Array.isArray(whole) ? whole[Number(key)] : isRecord(whole) ? whole[key] : undefined;

/** JSON that is also safe on a terminal: the control and bidirectional characters that JSON lets through are escaped. */
export function toJson(value: unknown, indent?: number): string {
  const escaped = (character: string): string => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value, undefined, indent).replace(/[\x7f-\x9f\u2028\u2029\p{Bidi_Control}]/gu, escaped);
}

// JSON.parse rounds an integer of more than 53 bits, such as a chat service's id, to another one.

/** An escape, a quote, or an integer that may be too long for a double. */
const TOKEN = /\\.|"|(?<![\w.+-])-?[1-9]\d{15,}(?![\w.])/g;

/** Turns the long integers of JSON text into strings that begin with `mark`, so that parsing keeps every digit. */
export function quoteLongIntegers(json: string, mark = ""): string {
  if (!/\d{16}/.test(json)) return json;
  let quoted = "";
  let copied = 0;
  let isInString = false;
  for (const { 0: token, index } of json.matchAll(TOKEN)) {
    if (token === '"') isInString = !isInString;
    else if (!isInString && !Number.isSafeInteger(Number(token))) {
      quoted += `${json.slice(copied, index)}"${mark}${token}"`;
      copied = index + token.length;
    }
  }
  return quoted + json.slice(copied);
}

/** Whether a parsed value holds an integer that parsing may have rounded. */
export function hasRoundedInteger(value: unknown): boolean {
  if (typeof value === "number") return Number.isInteger(value) && !Number.isSafeInteger(value);
  return typeof value === "object" && value !== null && Object.values(value).some(hasRoundedInteger);
}

// `JSON.parse` reads any depth, but `JSON.stringify` and every recursive function overflow the stack after a few
// thousand levels. JSON from outside is therefore measured before anything else walks it.

/** The limits on one tool input. The longest reply that a model can write has about a million characters. */
const MAX_INPUT_DEPTH = 100;
export const MAX_INPUT_LENGTH = 10_000_000;

/** The limit for JSON in a user's file. It leaves room for a saved request around the deepest tool input. */
export const MAX_FILE_DEPTH = 200;

const TOO_DEEP = `the input is nested more than ${MAX_INPUT_DEPTH} levels deep. Send a flatter one.`;
const TOO_LONG = `the input is longer than ${MAX_INPUT_LENGTH / 1e6} million characters. Send it in smaller pieces.`;
const MALFORMED = "the input is not a valid JSON object";
const REFUSED = "input_refused_because";

/** Says which limit the JSON text of a tool input passes, if any. The text does not have to be valid. */
export function inputTextExcess(json: string): string | undefined {
  if (json.length > MAX_INPUT_LENGTH) return TOO_LONG;
  return offsetPastDepth(json, MAX_INPUT_DEPTH) === undefined ? undefined : TOO_DEEP;
}

/** Says which limit a parsed tool input passes, if any. For a `refusedInput`, it gives the original reason. */
export function inputExcess(input: unknown): string | undefined {
  const recorded = fieldsOf(input)[REFUSED];
  const isRefusal = (start: string): boolean => String(recorded).startsWith(start);
  if (typeof recorded === "string" && [TOO_DEEP, TOO_LONG, MALFORMED].some(isRefusal)) return recorded;
  if (isDeeperThan(input, MAX_INPUT_DEPTH)) return TOO_DEEP;
  return (JSON.stringify(input) ?? "").length > MAX_INPUT_LENGTH ? TOO_LONG : undefined;
}

/** A small object that takes the place of a refused input in the history, the journal and later requests. */
export const refusedInput = (reason: string): Fields => ({ [REFUSED]: reason });

/** The `refusedInput` for a call whose JSON could not be used. `fault` says what is wrong with it. */
export const malformedInput = (fault: string): Fields =>
  refusedInput(
    `${MALFORMED} (${fault.toWellFormed()}). Inside a string, write a tab as \\t, a line break as \\n, and a backslash or a quote with a backslash ahead of it. Send the call again.`,
  );

/** Whether objects and lists nest more than `limit` levels. A value that contains itself does. */
export function isDeeperThan(value: unknown, limit: number): boolean {
  if (typeof value !== "object" || value === null) return false;
  return limit === 0 || Object.values(value).some((inner) => isDeeperThan(inner, limit - 1));
}

/** Throws if JSON text, which begins on line `firstLine` of a user's file, is nested too deeply. */
export function checkFileDepth(json: string, file: string, firstLine = 1): void {
  const offset = offsetPastDepth(json, MAX_FILE_DEPTH);
  if (offset === undefined) return;
  const line = firstLine + json.slice(0, offset).split("\n").length - 1;
  throw new UsageError(`${file}, line ${line}: it is nested too deeply. The limit is ${MAX_FILE_DEPTH} levels.`);
}

/** Finds the first bracket that opens a level beyond `limit`, without building any value. */
function offsetPastDepth(json: string, limit: number): number | undefined {
  let depth = 0;
  let isInString = false;
  for (let offset = 0; offset < json.length; offset++) {
    const character = json[offset];
    if (character === '"') isInString = !isInString;
    else if (isInString) offset += character === "\\" ? 1 : 0;
    else if (character === "]" || character === "}") depth--;
    else if ((character === "[" || character === "{") && ++depth > limit) return offset;
  }
  return undefined;
}
