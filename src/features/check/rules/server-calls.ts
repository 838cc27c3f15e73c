import type { Fields } from "../../../contract/json.ts";
import type { Findings } from "./findings.ts";
import { blocksOf, isResult, type SavedBlock, type SavedMessage, textBlock, userMessage } from "./saved-message.ts";

/** While a server tool's call is unfinished, the user may send only results, and the tool must stay in `tools`. */
export function checkServerCalls(
  messages: readonly SavedMessage[],
  tools: readonly Fields[] | undefined,
  found: Findings,
): SavedMessage[] {
  const finished = finishedCalls(messages);
  const lastUserText = messages.findLastIndex(({ role, blocks }) => role !== "assistant" && !blocks.every(isResult));
  const open = new Map<unknown, SavedBlock>();
  let held: SavedBlock[] = [];
  for (const [index, message] of messages.entries()) {
    if (message.role === "assistant") {
      for (const block of message.blocks) {
        const { type, id, tool_use_id } = block.fields;
        if (type !== "server_tool_use") open.delete(tool_use_id);
        else if (finished.has(block) || (index > lastUserText && held.length === 0)) open.set(id, block);
        else abandon(block, found);
      }
      continue;
    }
    const [call] = open.values();
    const words = message.blocks.filter((block) => !isResult(block));
    if (call && words.length > 0) {
      found.fix(
        "unfinished-server-tool",
        message.place,
        `The message holds more than results while the ${call.fields.name} call at ${call.place} is unfinished.`,
        "Hold the rest back until that call has its result.",
      );
      for (const block of words) held.push(block);
      message.blocks = message.blocks.filter(isResult);
    } else if (!call && held.length > 0) {
      message.blocks = [...message.blocks.filter(isResult), ...held, ...words];
      held = [];
    }
  }
  for (const { place, fields } of open.values()) {
    // The newer web tools run code of their own, with no such tool in the request.
    if (!tools || tools.some(({ name }) => name === fields.name) || /code_execution$/.test(String(fields.name)))
      continue;
    found.error(
      "unfinished-server-tool",
      place,
      `The ${fields.name} call is unfinished, and that tool is no longer offered.`,
      "Keep it in `tools` until the call has its result.",
    );
  }
  return [...messages, userMessage("messages", held)].filter(({ blocks }) => blocks.length > 0);
}

function finishedCalls(messages: readonly SavedMessage[]): Set<SavedBlock> {
  const answered = new Set<unknown>();
  const finished = new Set<SavedBlock>();
  for (const block of blocksOf(messages.filter(({ role }) => role === "assistant")).reverse()) {
    if (block.fields.type !== "server_tool_use") answered.add(block.fields.tool_use_id);
    else if (answered.has(block.fields.id)) finished.add(block);
  }
  return finished;
}

function abandon(block: SavedBlock, found: Findings): void {
  const { name, input } = block.fields;
  found.fix(
    "unfinished-server-tool",
    block.place,
    `The ${name} call never got its result, and the user spoke after it.`,
    "After pause_turn, send the reply back with nothing added. Here the call can only become text.",
  );
  block.fields = textBlock(`(A ${name} call was left unfinished: ${JSON.stringify(input)})`);
}
