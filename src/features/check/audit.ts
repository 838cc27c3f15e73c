import { type Fields, fieldsOf, isRecord, listOf } from "../../contract/json.ts";
import type { Totals } from "../../contract/usage.ts";
import { readBlocks } from "./rules/blocks.ts";
import { type Finding, Findings } from "./rules/findings.ts";
import { checkImages, checkPdfs } from "./rules/media.ts";
import { checkEnding, closeThinking, readMessages, withoutBlanks } from "./rules/messages.ts";
import { pairResults } from "./rules/pairing.ts";
import {
  capabilitiesOf,
  checkCacheMarks,
  checkEnvelope,
  checkSettings,
  checkSize,
  wellFormed,
} from "./rules/request.ts";
import { checkResults, checkServerCalls } from "./rules/results.ts";
import {
  allBlocks,
  blocksOf,
  isCall,
  isThinking,
  messageFrom,
  placedBlocks,
  runsOf,
  type SavedMessage,
} from "./rules/saved-message.ts";
import { checkStrictSchemas } from "./rules/strict.ts";
import { checkAsksForBatching, checkParallelFlag, checkToolChoice, checkTools } from "./rules/tools.ts";

export interface AuditOptions {
  /** This is false when the author has turned parallel calls off on purpose. */
  readonly parallel: boolean;
  /** Overrides the model that the body names. */
  readonly model?: string;
}

export interface Audit extends Pick<Totals, "calls" | "repliesWithCalls"> {
  readonly findings: readonly Finding[];
  readonly unchecked: readonly string[];
  /** The body with every fixable finding repaired. */
  readonly repaired: Fields & { messages: Fields[] };
}

/**
 * Checks a request body, or an excerpt that has only `messages`. Each rule repairs a copy as it reports, so that
 * later rules see past an earlier fault, and what `--fix` does cannot drift from what the report says.
 */
export function audit(given: object, options: AuditOptions): Audit {
  const found = new Findings();
  const body = fieldsOf(wellFormed(given, "", found));
  const modelId = options.model ?? (typeof body.model === "string" ? body.model : undefined);
  const model = capabilitiesOf(modelId ?? "");

  checkEnvelope(body, found);
  checkParallelFlag(body, options.parallel, found);
  checkSettings(body, model, found);
  readSystem(body, found);
  if (body.tools !== undefined && !(Array.isArray(body.tools) && body.tools.every(isRecord)))
    found.error("tool-type", "tools", "`tools` is not a list of objects.", "Give one object for each tool.");
  const toolBlocks = placedBlocks(listOf(body.tools), "tools");
  const isRequest = "model" in body || "tools" in body;
  const tools = isRequest ? toolBlocks.map(({ fields }) => fields) : undefined;
  checkTools(toolBlocks, model, found);
  checkToolChoice(body, tools, model, found);

  let messages = readMessages(listOf(body.messages), found);
  const batches = runsOf(messages)
    .map((run) => blocksOf(run).filter(isCall).length)
    .filter(Boolean);
  messages = pairResults(messages, found);
  const wasAnswered = fieldsOf(listOf(body.messages).at(-1)).role === "user";
  const takesPrefill = fieldsOf(body.output_config).format
    ? false
    : (model?.prefill ?? (wasAnswered ? false : undefined));
  checkEnding(messages, takesPrefill, found);
  messages = closeThinking(checkServerCalls(messages, tools, found), found);
  checkResults(messages, tools, found);
  if (messages.length === 0 && listOf(body.messages).length > 0)
    found.error("no-messages", "messages", "No message has any content.", "Add a user message.");

  const blocks = allBlocks(messages);
  checkCacheMarks(
    [...toolBlocks, ...placedBlocks(body.system, "system"), ...blocks, { place: "cache_control", fields: body }],
    found,
  );
  checkImages(blocks, model?.contextWindow, found);
  checkPdfs(blocks, model?.contextWindow, found);
  checkStrictSchemas(body, toolBlocks, blocks, found);
  if (options.parallel) checkAsksForBatching(body, messages, found);
  const repaired = { ...body, messages: messages.map(messageFrom) };
  checkSize(repaired, model, found);

  const unchecked = [...gapsIn(body, messages, model ? undefined : (modelId ?? "")), ...found.unchecked];
  const calls = batches.reduce((sum, count) => sum + count, 0);
  return { findings: found.all.toSorted(byPlace), unchecked, repaired, calls, repliesWithCalls: batches.length };
}

function readSystem(body: Fields, found: Findings): void {
  if (body.system === undefined) return;
  const blocks = withoutBlanks(readBlocks(body.system, "system", found), found);
  for (const { place } of blocks.filter(({ fields }) => fields.type !== "text"))
    found.error("content-type", place, "The system prompt holds only text.", "Move this to a user message.");
  if (typeof body.system !== "string") body.system = blocks.map(({ fields }) => fields);
  else if (body.system && blocks.length === 0) delete body.system;
}

/** Lists what could not be checked. `unknownModel` is empty when the file names no model. */
function gapsIn(body: Fields, messages: readonly SavedMessage[], unknownModel: string | undefined): string[] {
  const isExcerpt = !("model" in body);
  return [
    isExcerpt &&
      !("tools" in body) &&
      "The tools, the system prompt, tool_choice and disable_parallel_tool_use. Save the whole request body to have them checked.",
    unknownModel !== undefined &&
      `Rules that differ by model (prefill, thinking, effort, sampling, forced tools): ${unknownModel ? `${unknownModel} is not a known model` : "name the model with --model"}.`,
    blocksOf(messages).some(isThinking) &&
      "Thinking signatures, which only the API can verify. On newer models any change ahead of a thinking block voids it, a repair included; thinking.block_binding can have such blocks dropped.",
  ].filter((gap) => gap !== false);
}

function byPlace(a: Finding, b: Finding): number {
  const indexOf = ({ place }: Finding): number => Number(/^messages\[(\d+)/.exec(place)?.[1] ?? -1);
  return indexOf(a) - indexOf(b);
}
