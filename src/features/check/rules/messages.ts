import { fieldsOf } from "../../../contract/json.ts";
import { readBlocks } from "./blocks.ts";
import { type Findings, quoted } from "./findings.ts";
import {
  allBlocks,
  blocksOf,
  isBlank,
  isCall,
  isResult,
  isThinking,
  runsOf,
  type SavedBlock,
  type SavedMessage,
  textBlock,
  userMessage,
} from "./saved-message.ts";

const ROLES = new Map([
  ...["user", "human", "tool"].map((alias) => [alias, "user"] as const),
  ...["assistant", "ai", "model"].map((alias) => [alias, "assistant"] as const),
  ["system", "system"],
]);
/** The role that alone may send each of these block types. */
const ONLY_FROM = new Map([
  ...["image", "document"].map((type) => [type, "user"] as const),
  ...["tool_use", "server_tool_use", "thinking", "redacted_thinking"].map((type) => [type, "assistant"] as const),
]);

/** Checks the fields, role and blocks of each message by itself, and drops the empty messages. */
export function readMessages(messages: readonly unknown[], found: Findings): SavedMessage[] {
  if (messages.length === 0) found.error("no-messages", "messages", "There is no message.", "Add a user message.");
  if (messages.length > 100_000)
    found.error("too-long", "messages", "There are over 100,000 messages.", "Replace the older ones with a summary.");
  return messages.flatMap((given, index) => {
    const place = `messages[${index}]`;
    const { role, content, ...rest } = fieldsOf(given);
    const blocks = readBlocks(content, `${place}.content`, found);
    if (blocks.every(isBlank)) {
      found.fix("empty-message", place, "The message has no content but whitespace.", "Leave it out.");
      return [];
    }
    const message: SavedMessage = {
      place,
      fields: { role, content },
      role: roleOf(String(role), blocks, place, found),
      blocks,
    };
    const extra = Object.keys(rest);
    if (message.role === "system") {
      Object.assign(message.fields, rest);
      if (index > 0) found.unchecked.add("Whether the model takes a message with the role system in mid-conversation.");
      else
        found.warning(
          "system-message",
          place,
          "The system prompt stands among the messages, as in OpenAI's format.",
          "Move it to the request's `system` field.",
        );
    } else if (extra.length > 0) {
      found.fix("unknown-field", place, `A message takes no ${extra.join(", ")}.`, "Keep only role and content.");
    }
    // The API itself sends whitespace blocks, between cited passages.
    if (message.role !== "assistant") message.blocks = withoutBlanks(blocks, found);
    return message;
  });
}

export function withoutBlanks(blocks: readonly SavedBlock[], found: Findings): SavedBlock[] {
  for (const { place } of blocks.filter(isBlank))
    found.fix("empty-text", place, "The text is whitespace alone.", "Leave the block out.");
  return blocks.filter((block) => !isBlank(block));
}

/** An assistant message may not end in thinking. Text is added, because removing it would void later signatures. */
export function closeThinking(messages: readonly SavedMessage[], found: Findings): SavedMessage[] {
  const kept: SavedMessage[] = [];
  for (const [index, message] of messages.entries()) {
    const previous = kept.at(-1);
    const endsInThinking = ({ role, blocks }: SavedMessage): boolean =>
      role === "assistant" && blocks.slice(-1).some(isThinking);
    const isContinued = messages[index + 1]?.role === "assistant";
    if (endsInThinking(message)) {
      const repair = isContinued ? "Join it with the next message." : "End it with a line of text.";
      found.fix("ends-in-thinking", message.place, "An assistant message cannot end in thinking.", repair);
      if (!isContinued)
        message.blocks.push({ place: message.place, fields: textBlock("(The reply was cut off here.)") });
    }
    if (previous && endsInThinking(previous)) for (const block of message.blocks) previous.blocks.push(block);
    else kept.push(message);
  }
  return kept;
}

/** Checks that the request ends with a user message. `takesPrefill` is undefined for an unknown model. */
export function checkEnding(messages: SavedMessage[], takesPrefill: boolean | undefined, found: Findings): void {
  const run = runsOf(messages).at(-1);
  if (run?.[0].role !== "assistant" || takesPrefill) return;
  const isPaused = allBlocks(run).some(({ fields }) => fields.type === "server_tool_use");
  if (isPaused || blocksOf(run).at(-1)?.fields.type === "compaction") return;
  if (takesPrefill === undefined) {
    found.unchecked.add(
      "The last message is the assistant's. That suits a transcript, but as a request it is prefill, which models from 4.6 on refuse.",
    );
    return;
  }
  const { place } = run.at(-1) ?? run[0];
  found.fix(
    "prefill",
    place,
    "The request ends with an assistant message, which is refused as prefill.",
    'End with a user message, such as "Continue."',
  );
  messages.push(userMessage(place, [{ place, fields: textBlock("Continue.") }]));
}

function roleOf(given: string, blocks: readonly SavedBlock[], place: string, found: Findings): string {
  const named = ROLES.get(given.trim().toLowerCase());
  const belongsTo = ({ fields }: SavedBlock): string | undefined => ONLY_FROM.get(String(fields.type));
  const areCalls = blocks.some(isCall) && !blocks.some((block) => isResult(block) || belongsTo(block) === "user");
  const role = blocks.every(isResult) ? "user" : areCalls ? "assistant" : named;
  if (role === undefined) {
    found.error("role", place, `There is no role ${quoted(given)}.`, 'Use "user" or "assistant".');
    return given;
  }
  if (role !== given) found.fix("role", place, `This content cannot have the role ${quoted(given)}.`, `Use "${role}".`);
  for (const block of blocks.filter((it) => (belongsTo(it) ?? role) !== role)) {
    found.error(
      "role",
      block.place,
      `The role ${role} cannot send a ${block.fields.type} block.`,
      `Move it to a message with the role ${belongsTo(block)}.`,
    );
  }
  return role;
}
