import { type Fields, fieldsOf, isRecord, listOf } from "../../contract/json.ts";
import type { Totals } from "../../contract/usage.ts";
import { abilitiesOf, type FactsOf } from "./rules/abilities.ts";
import { readBlocks } from "./rules/blocks.ts";
import { checkCacheMarks } from "./rules/cache.ts";
import { allParts, type Entry, isCall, isThinking, messageFrom, partsIn, partsOf, turnsOf } from "./rules/entries.ts";
import { type Finding, Findings } from "./rules/findings.ts";
import { checkImages } from "./rules/images.ts";
import { checkEnding, closeThinking, readEntries, withoutBlanks } from "./rules/messages.ts";
import { pairResults } from "./rules/pairing.ts";
import { checkAsksForBatching, checkParallelFlag } from "./rules/parallel.ts";
import { checkEnvelope, checkSettings, checkSize } from "./rules/request.ts";
import { checkResults } from "./rules/results.ts";
import { checkServerCalls } from "./rules/server-calls.ts";
import { checkStrictSchemas } from "./rules/strict.ts";
import { checkToolChoice, checkTools } from "./rules/tools.ts";
import { wellFormed } from "./rules/unicode.ts";

export interface AuditOptions {
  /** False when the author means to have single calls. */
  readonly parallel: boolean;
  /** Used in place of the body's own. */
  readonly model?: string;
  readonly factsOf: FactsOf;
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
  const model = abilitiesOf(modelId ?? "", options.factsOf);

  checkEnvelope(body, found);
  checkParallelFlag(body, options.parallel, found);
  checkSettings(body, model, found);
  readSystem(body, found);
  if (body.tools !== undefined && !(Array.isArray(body.tools) && body.tools.every(isRecord)))
    found.refuse("tool-type", "tools", "`tools` is not a list of objects.", "Give one object for each tool.");
  const toolParts = partsIn(listOf(body.tools), "tools");
  const isRequest = "model" in body || "tools" in body;
  const tools = isRequest ? toolParts.map(({ fields }) => fields) : undefined;
  checkTools(toolParts, model, found);
  checkToolChoice(body, tools, model, found);

  let entries = readEntries(listOf(body.messages), found);
  const batches = turnsOf(entries)
    .map((turn) => partsOf(turn).filter(isCall).length)
    .filter(Boolean);
  entries = pairResults(entries, found);
  const wasAnswered = fieldsOf(listOf(body.messages).at(-1)).role === "user";
  const takesPrefill = fieldsOf(body.output_config).format
    ? false
    : (model?.prefill ?? (wasAnswered ? false : undefined));
  checkEnding(entries, takesPrefill, found);
  entries = closeThinking(checkServerCalls(entries, tools, found), found);
  checkResults(entries, tools, found);
  if (entries.length === 0 && listOf(body.messages).length > 0)
    found.refuse("no-messages", "messages", "No message has any content.", "Add a user message.");

  const parts = allParts(entries);
  checkCacheMarks(
    [...toolParts, ...partsIn(body.system, "system"), ...parts, { place: "cache_control", fields: body }],
    found,
  );
  checkImages(parts, model?.contextWindow, found);
  checkStrictSchemas(body, toolParts, parts, found);
  if (options.parallel) checkAsksForBatching(body, entries, found);
  const repaired = { ...body, messages: entries.map(messageFrom) };
  checkSize(repaired, model, found);

  const unchecked = [...gapsIn(body, entries, model ? undefined : (modelId ?? "")), ...found.unchecked];
  const calls = batches.reduce((sum, count) => sum + count, 0);
  return { findings: found.all.toSorted(byPlace), unchecked, repaired, calls, repliesWithCalls: batches.length };
}

function readSystem(body: Fields, found: Findings): void {
  if (body.system === undefined) return;
  const parts = withoutBlanks(readBlocks(body.system, "system", found), found);
  for (const { place } of parts.filter(({ fields }) => fields.type !== "text"))
    found.refuse("content-type", place, "The system prompt holds only text.", "Move this to a user message.");
  if (typeof body.system !== "string") body.system = parts.map(({ fields }) => fields);
  else if (body.system && parts.length === 0) delete body.system;
}

/** `unknownModel` is empty when the file names none. */
function gapsIn(body: Fields, entries: readonly Entry[], unknownModel: string | undefined): string[] {
  const isExcerpt = !("model" in body);
  return [
    isExcerpt &&
      !("tools" in body) &&
      "The tools, the system prompt, tool_choice and disable_parallel_tool_use. Save the whole request body to have them checked.",
    unknownModel !== undefined &&
      `Rules that differ by model (prefill, thinking, effort, sampling, forced tools): ${unknownModel ? `${unknownModel} is not a known model` : "name the model with --model"}.`,
    partsOf(entries).some(isThinking) &&
      "Thinking signatures, which only the API can verify. On newer models any change ahead of a thinking block voids it, a repair included; thinking.block_binding can have such blocks dropped.",
  ].filter((gap) => gap !== false);
}

function byPlace(a: Finding, b: Finding): number {
  const indexOf = ({ place }: Finding): number => Number(/^messages\[(\d+)/.exec(place)?.[1] ?? -1);
  return indexOf(a) - indexOf(b);
}
