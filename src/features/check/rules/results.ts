import type { Fields } from "../../../contract/json.ts";
import { type Findings, quoted } from "./findings.ts";
import {
  blocksIn,
  blocksOf,
  isCall,
  isResult,
  type SavedBlock,
  type SavedMessage,
  textBlock,
  textIn,
  userMessage,
} from "./saved-message.ts";

/** Words that tell the model no more than `is_error` does. */
const EMPTY_WORD =
  /^(an?|the|has|is|was|there|to|in|while|with|please|try|again|sorry|oops|tool|call|function|command|request|operation|run|running|execute|executing|execution|error|err|exception|fail|failed|failure|occurred|happened|something|went|wrong|unknown|unexpected|internal|invalid|bad|object|none|null|undefined|true|false|(오류|에러|실패|발생|도구|실행|호출)\p{Script=Hangul}*|알|수|없는|중)$/u;

/** Checks each result's content, and whether an error's text is useful. `tools` is undefined for an excerpt. */
export function checkResults(
  messages: readonly SavedMessage[],
  tools: readonly Fields[] | undefined,
  found: Findings,
): void {
  const blocks = blocksOf(messages);
  const names = new Map(blocks.filter(isCall).map(({ fields }) => [fields.id, String(fields.name)]));
  const waits = tools?.some(({ type }) => String(type).startsWith("wait_"));
  for (const block of blocks.filter(isResult)) {
    const { place, fields } = block;
    if (fields.status !== undefined && fields.is_error !== undefined) {
      found.fix(
        "error-flag",
        place,
        "`status` and `is_error` exclude each other.",
        `Keep only ${waits ? "status" : "is_error"}.`,
      );
      if (waits && fields.is_error) fields.status = "failed";
      delete fields[waits ? "is_error" : "status"];
    }
    if (fields.status !== undefined && waits === false)
      found.error("error-flag", place, "`status` needs the wait tool.", "Offer wait_20261101, or use is_error.");
    if (fields.is_error === true) checkError(block, names.get(fields.tool_use_id) ?? "", found);
    checkToolsetContent(block, found);
  }
}

function checkError({ place, fields }: SavedBlock, tool: string, found: Findings): void {
  const blocks = blocksIn(fields.content);
  const advice = 'Say what went wrong and what to try next, as in "No city named Pariss. Check the spelling."';
  if (blocks.length === 0) {
    found.fix("empty-error", place, "An error result needs content.", advice);
    fields.content = "The call failed, and no reason was recorded.";
    return;
  }
  const text = textIn(blocks);
  const wordsIn = (it: string): string[] => it.toLowerCase().match(/[\p{L}\p{N}]+/gu) ?? [];
  const words = text.length < 200 ? wordsIn(text.replaceAll(tool, tool && " ")) : undefined;
  if (blocks.some(({ type }) => type !== "text")) {
    found.fix(
      "media-in-error",
      place,
      "An error result may hold only text.",
      "Drop is_error, and say in the text that the call failed.",
    );
    fields.content = [textBlock("The call failed."), ...blocks];
    delete fields.is_error;
  } else if (words?.every((word) => EMPTY_WORD.test(word))) {
    found.note("useless-error", place, `The error text ${quoted(text)} gives the model nothing to act on.`, advice);
  }
}

function checkToolsetContent({ place, fields }: SavedBlock, found: Findings): void {
  const others = blocksIn(fields.content).filter(({ type }) => type !== "text" && type !== "image");
  const states = others.filter(({ type }) => type === "browser_state").length;
  if (states > (fields.toolset_name === "browser" ? 1 : 0) || (fields.toolset_name && others.length > states)) {
    found.error(
      "toolset-content",
      place,
      "A toolset's result holds only text and images, and only a browser's holds a browser_state, once.",
      "Turn the other blocks into text.",
    );
  }
}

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
