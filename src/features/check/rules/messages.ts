import { fieldsOf } from "../../../contract/json.ts";
import { readBlocks } from "./blocks.ts";
import {
  allParts,
  type Entry,
  isBlank,
  isCall,
  isResult,
  isThinking,
  type Part,
  partsOf,
  textBlock,
  turnsOf,
  userEntry,
} from "./entries.ts";
import { type Findings, quoted } from "./findings.ts";

const ROLES = new Map(
  Object.entries({
    user: "user",
    human: "user",
    tool: "user",
    assistant: "assistant",
    ai: "assistant",
    model: "assistant",
    system: "system",
  }),
);
const ONLY_FROM = new Map(
  Object.entries({
    image: "user",
    document: "user",
    tool_use: "assistant",
    server_tool_use: "assistant",
    thinking: "assistant",
    redacted_thinking: "assistant",
  }),
);

/** Each message by itself: its fields, role and blocks. Those with nothing in them are dropped. */
export function readEntries(messages: readonly unknown[], found: Findings): Entry[] {
  if (messages.length === 0) found.refuse("no-messages", "messages", "There is no message.", "Add a user message.");
  if (messages.length > 100_000)
    found.refuse("too-long", "messages", "There are over 100,000 messages.", "Replace the older ones with a summary.");
  return messages.flatMap((message, index) => {
    const place = `messages[${index}]`;
    const { role, content, ...rest } = fieldsOf(message);
    const parts = readBlocks(content, `${place}.content`, found);
    if (parts.every(isBlank)) {
      found.mend("empty-message", place, "The message has no content but whitespace.", "Leave it out.");
      return [];
    }
    const entry: Entry = { place, fields: { role, content }, role: roleOf(String(role), parts, place, found), parts };
    const extra = Object.keys(rest);
    if (entry.role === "system") {
      Object.assign(entry.fields, rest);
      if (index > 0) found.unchecked.add("Whether the model takes a message with the role system in mid-conversation.");
      else
        found.add(
          "warning",
          false,
          "system-message",
          place,
          "The system prompt stands among the messages, as in OpenAI's format.",
          "Move it to the request's `system` field.",
        );
    } else if (extra.length > 0) {
      found.mend("unknown-field", place, `A message takes no ${extra.join(", ")}.`, "Keep only role and content.");
    }
    // The API itself sends whitespace blocks, between cited passages.
    if (entry.role !== "assistant") entry.parts = withoutBlanks(parts, found);
    return entry;
  });
}

export function withoutBlanks(parts: readonly Part[], found: Findings): Part[] {
  for (const { place } of parts.filter(isBlank))
    found.mend("empty-text", place, "The text is whitespace alone.", "Leave the block out.");
  return parts.filter((part) => !isBlank(part));
}

/** No assistant message ends in thinking. Removing it would void the signatures of later thinking, so text is added. */
export function closeThinking(entries: readonly Entry[], found: Findings): Entry[] {
  const kept: Entry[] = [];
  for (const [index, entry] of entries.entries()) {
    const previous = kept.at(-1);
    const endsInThinking = ({ role, parts }: Entry): boolean =>
      role === "assistant" && parts.slice(-1).some(isThinking);
    const goesOn = entries[index + 1]?.role === "assistant";
    if (endsInThinking(entry)) {
      const repair = goesOn ? "Join it with the next message." : "End it with a line of text.";
      found.mend("ends-in-thinking", entry.place, "An assistant message cannot end in thinking.", repair);
      if (!goesOn) entry.parts.push({ place: entry.place, fields: textBlock("(The reply was cut off here.)") });
    }
    if (previous && endsInThinking(previous)) for (const part of entry.parts) previous.parts.push(part);
    else kept.push(entry);
  }
  return kept;
}

/** `takesPrefill` is undefined when that is not known. */
export function checkEnding(entries: Entry[], takesPrefill: boolean | undefined, found: Findings): void {
  const turn = turnsOf(entries).at(-1);
  if (turn?.[0].role !== "assistant" || takesPrefill) return;
  const isPaused = allParts(turn).some(({ fields }) => fields.type === "server_tool_use");
  if (isPaused || partsOf(turn).at(-1)?.fields.type === "compaction") return;
  if (takesPrefill === undefined) {
    found.unchecked.add(
      "The last message is the assistant's. That suits a transcript, but as a request it is prefill, which models from 4.6 on refuse.",
    );
    return;
  }
  const { place } = turn.at(-1) ?? turn[0];
  found.mend(
    "prefill",
    place,
    "The request ends with an assistant message, which is refused as prefill.",
    'End with a user message, such as "Continue."',
  );
  entries.push(userEntry(place, [{ place, fields: textBlock("Continue.") }]));
}

function roleOf(given: string, parts: readonly Part[], place: string, found: Findings): string {
  const named = ROLES.get(given.trim().toLowerCase());
  const belongsTo = ({ fields }: Part): string | undefined => ONLY_FROM.get(String(fields.type));
  const areCalls = parts.some(isCall) && !parts.some((part) => isResult(part) || belongsTo(part) === "user");
  const role = parts.every(isResult) ? "user" : areCalls ? "assistant" : named;
  if (role === undefined) {
    found.refuse("role", place, `There is no role ${quoted(given)}.`, 'Use "user" or "assistant".');
    return given;
  }
  if (role !== given)
    found.mend("role", place, `This content cannot have the role ${quoted(given)}.`, `Use "${role}".`);
  for (const part of parts.filter((it) => (belongsTo(it) ?? role) !== role)) {
    found.refuse(
      "role",
      part.place,
      `The role ${role} cannot send a ${part.fields.type} block.`,
      `Move it to a message with the role ${belongsTo(part)}.`,
    );
  }
  return role;
}
