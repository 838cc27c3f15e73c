import type { RefusedMediaError } from "../contract/errors.ts";
import { isMedia } from "../contract/media.ts";
import type { Block, Message } from "../contract/model.ts";
import { isThinking, mediaIn } from "./messages.ts";
import type { Turn } from "./turn.ts";

/**
 * Replaces the image or PDF that the API has refused with a text, since it would fail every later request too. If the
 * error does not say which it was, the newest ones go. Returns false if none can go: a thinking block is signed together
 * with all that precedes it, so older media can only be removed by a summary.
 */
export function dropRefusedMedia({ history, tally, emit }: Turn, error: RefusedMediaError): boolean {
  const { messages } = history;
  const firstUnsigned = messages.findLastIndex(({ content }) => content.some(isThinking)) + 1;
  const hasMedia = (content: readonly Block[]): boolean => mediaIn({ content }).length > 0;
  const { at } = error;
  if (at && at.message < firstUnsigned) return false;
  const named = at && messages[at.message]?.content[at.block];
  const newest = messages.slice(firstUnsigned).findLast(({ content }) => hasMedia(content));
  const refused = named && hasMedia([named]) ? [named] : newest?.content;
  if (!refused) return false;

  const text = `[Left out, because the API refused this or another file of the same request: ${error.message}.]`;
  const replacements = new Map(refused.map((block) => [block, withoutMedia(block, text)]));
  const repaired = ({ role, content }: Message): Message => ({
    role,
    content: content.map((block) => replacements.get(block) ?? block),
  });
  history.record({ type: "compaction", messages: messages.map(repaired) });
  tally.unseen = tally.unseen.map(repaired);
  emit({
    type: "notice",
    level: "warning",
    text: `The API refused an image or a PDF, so it is left out: ${error.message}.`,
  });
  return true;
}

function withoutMedia(block: Block, text: string): Block {
  if (block.type !== "tool_result" || !Array.isArray(block.content)) return block;
  return { ...block, content: block.content.map((part) => (isMedia(part) ? { type: "text", text } : part)) };
}
