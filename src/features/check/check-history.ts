import { UsageError } from "../../contract/errors.ts";
import { type Fields, fieldsOf, isRecord, listOf, quoteLongIntegers, toJson } from "../../contract/json.ts";
import { parseJson, unwrapped } from "../../contract/parse-json.ts";
import { callsPerReply } from "../../terminal/text/format.ts";
import { inputName, readInput } from "../../workspace/input.ts";
import { type Audit, type AuditOptions, audit } from "./audit.ts";
import { isFault } from "./rules/findings.ts";
import { auditText, repairText } from "./text.ts";

export interface CheckedHistory {
  /** What `--output json` prints. */
  readonly data: Fields & { readonly ok: boolean };
  readonly isRepairable: boolean;
  text(): string;
  /** The repaired history, in the layout of the file that it came from. */
  repaired(): string;
  repairText(): string;
}

export async function checkHistory(path: string, options: AuditOptions): Promise<CheckedHistory> {
  const name = inputName(path);
  const text = await readInput(path, MAX_HISTORY_MB);
  const saved = readSaved(text, name);
  const audited = audit(saved.body, options);
  const { findings, unchecked, calls } = audited;
  const messages = saved.body.messages.length;
  return {
    data: {
      ok: !findings.some(isFault),
      messages,
      calls,
      calls_per_reply: callsPerReply(audited),
      findings,
      unchecked,
    },
    isRepairable: findings.every(({ level, fixable }) => level !== "error" || fixable),
    text: () => auditText(audited, name, messages),
    repaired: () => unshieldIntegers(inLayout(saved, audited, /\n./.test(text.trim()))),
    repairText: () => repairText(audited),
  };
}

function inLayout({ layout }: SavedHistory, { repaired }: Audit, isIndented: boolean): string {
  if (layout === "lines") return repaired.messages.map((message) => toJson(message)).join("\n");
  return toJson(layout === "array" ? repaired.messages : repaired, isIndented ? 2 : undefined);
}

/** A history as its author saved it. */
export interface SavedHistory {
  readonly layout: "request" | "array" | "lines";
  /** A bare list of messages is held as a body with no other field. */
  readonly body: Fields & { messages: unknown[] };
}

const WANTED = "Give a list of messages, a request body that has `messages`, or one message on each line.";

/** Reads a `messages` array, a request body or JSON Lines of messages. Throws on anything else, naming the cause. */
export function readSaved(text: string, name: string): SavedHistory {
  if (!text.trim()) throw new UsageError(`${name} is empty. ${WANTED}`);
  const values = valuesIn(unwrapped(text), name);
  const [first] = values;
  const isHistory = (value: unknown): boolean => Array.isArray(value) || "messages" in fieldsOf(value);
  const items = values.length === 1 && Array.isArray(first) ? first : values;
  if (items.length > 1 && items.every(isHistory)) {
    throw new UsageError(
      `${name} holds ${items.length} histories. Check one at a time: \`${items === values ? "tail -n 1" : "jq '.[-1]'"} FILE | parallel-agent check -\`.`,
    );
  }
  const saved = historyFrom(values, name);
  refuseForeign(saved.body, name);
  return saved;
}

function valuesIn(text: string, name: string): unknown[] {
  const parse = (json: string, line: number): unknown => {
    const value = parseJson(json, name, line);
    const shielded = quoteLongIntegers(json, MARK);
    return shielded === json ? value : JSON.parse(shielded);
  };
  const lines = text.split("\n");
  const [first = "", second] = lines.filter((line) => line.trim());
  const isLines = /^\s*(\{.*\}|\[.*\])\s*$/s.test(first) && /^\s*[[{]/.test(second ?? "");
  if (!isLines) return [parse(text, 1)];
  return lines.flatMap((line, index) => (line.trim() ? [parse(line, index + 1)] : []));
}

function historyFrom(values: unknown[], name: string): SavedHistory {
  const [first] = values;
  if (values.length > 1 || "role" in fieldsOf(first)) return { layout: "lines", body: { messages: values } };
  if (Array.isArray(first)) return { layout: "array", body: { messages: first } };
  const { messages, contents, input } = fieldsOf(first);
  if (isRecord(first) && Array.isArray(messages)) return { layout: "request", body: { ...first, messages } };
  if (Array.isArray(contents)) throw foreign(name, "Gemini", "it has `contents` in place of `messages`");
  if (Array.isArray(input)) throw foreign(name, "OpenAI", "it has `input` in place of `messages`");
  throw new UsageError(`${name} has no list of messages. ${WANTED}`);
}

function refuseForeign({ messages, tools }: SavedHistory["body"], name: string): void {
  for (const [index, message] of messages.entries()) {
    const place = `messages[${index}]`;
    const { role, type, content, tool_calls, function_call, parts } = fieldsOf(message);
    const blocks = listOf(content).map(fieldsOf);
    const foreignType = [type, ...blocks.map((block) => block.type)].find((it) =>
      /^(image_url|input_text|input_image|output_text|function_call(_output)?)$/.test(String(it)),
    );
    if (listOf(tool_calls).length > 0) throw foreign(name, "OpenAI", `${place} has \`tool_calls\``);
    if (function_call) throw foreign(name, "OpenAI", `${place} has \`function_call\``);
    if (foreignType) throw foreign(name, "OpenAI", `${place} has the type "${foreignType}"`);
    if (parts) throw foreign(name, "Gemini", `${place} has \`parts\``);
    if (blocks.some((block) => block.toolUse ?? block.toolResult))
      throw foreign(name, "Bedrock Converse", `${place} has a \`toolUse\` or \`toolResult\` block`);
    if (/^(tool|function|developer)$/.test(String(role)) && !blocks.some((block) => block.type === "tool_result"))
      throw foreign(name, "OpenAI", `${place} has the role "${role}"`);
    if (typeof role !== "string")
      throw new UsageError(`${name}: ${place} has no role, so it is not a message. ${WANTED}`);
    const [other] = Object.keys(fieldsOf(message)).filter((key) => key !== "role");
    if (content === undefined && other)
      throw new UsageError(`${name}: ${place} has \`${other}\` but no \`content\`, where a message's text belongs.`);
  }
  const wrapped = listOf(tools).findIndex((tool) => fieldsOf(tool).type === "function");
  if (wrapped >= 0) throw foreign(name, "OpenAI", `tools[${wrapped}] has the type "function"`);
}

function foreign(name: string, format: string, sign: string): UsageError {
  return new UsageError(
    `${name} is in the ${format} format: ${sign}. The Anthropic Messages API has tools with an input_schema, calls as tool_use blocks in an assistant message, and results as tool_result blocks in the next user message.`,
  );
}

/** This is twice the API's limit for a request, because a saved request is often indented. */
export const MAX_HISTORY_MB = 64;

/** Long integers are turned into strings with this mark, which survive parsing with every digit. */
const MARK = "parallel-agent-integer:";

/** Turns marked strings back into integers, even inside a value that a repair has turned into text with escaped quotes. */
export const unshieldIntegers = (json: string): string =>
  json.replace(new RegExp(`(\\\\?")${MARK}(-?\\d+)\\1`, "g"), "$2");
