import { mediaSizeOf } from "../contract/media.ts";
import type { Block, Message } from "../contract/model.ts";
import { fairShare, keepEnds } from "../contract/shorten.ts";
import { mediaIn } from "./messages.ts";
import { isNewsNote, isOwnNote } from "./notes.ts";

const TOKENS_PER_IMAGE = 2000;
const TOKENS_PER_PDF_PAGE = 3000;
const MIN_ENTRY_LENGTH = 120;

/** The history as plain text of at most `limit` characters. Long entries are cut first. */
export function transcriptOf(messages: readonly Message[], limit: number): string {
  const entries = messages.flatMap(({ role, content }) => content.flatMap((block) => entryOf(role, block) ?? []));
  const share = Math.max(
    MIN_ENTRY_LENGTH,
    fairShare(
      entries.map(({ text }) => text.length),
      limit * 0.75,
    ),
  );
  // One JSON value a line, so that a tool's output cannot pass for another speaker's line.
  const lines = entries.map(({ text, ...label }) =>
    JSON.stringify({ ...label, text: keepEnds(text, share, "too long") }),
  );
  return keepEnds(lines.join("\n"), limit, "the middle of the conversation is left out");
}

/** What the user wrote, word for word: the latest message always, and earlier ones while they fit `limit` characters. */
export function userWords(messages: readonly Message[], limit: number): string[] {
  const texts = messages.flatMap(({ role, content }) =>
    content.flatMap((block) => (role === "user" && block.type === "text" && !isNewsNote(block.text) ? block.text : [])),
  );
  const kept: string[] = [];
  let left = limit;
  for (const text of texts.reverse()) {
    // A note of ours may follow the latest message, and does not take its place.
    if (text.length > left && !kept.every(isOwnNote)) break;
    kept.push(keepEnds(text, limit * 4, "too long to keep"));
    left -= text.length;
  }
  return kept.reverse();
}

/** A rough count. It goes by bytes and not by characters, so that it holds for Hangul as well as for English. */
export function estimateTokens(messages: readonly Message[]): number {
  const { images, pages } = mediaSizeOf(messages.flatMap(mediaIn));
  let tokens = images * TOKENS_PER_IMAGE + pages * TOKENS_PER_PDF_PAGE;
  for (const block of messages.flatMap(({ content }) => content))
    tokens += Buffer.byteLength(entryOf("user", block)?.text ?? "") / 3.5;
  return tokens;
}

function entryOf(role: Message["role"], block: Block): { from: string; id?: string; text: string } | undefined {
  switch (block.type) {
    case "text":
      return { from: role, text: block.text };
    case "tool_use":
    case "server_tool_use":
      return { from: "call", id: block.id, text: `${block.name} ${JSON.stringify(block.input)}` };
    case "tool_result": {
      const { content = "" } = block;
      const text =
        typeof content === "string"
          ? content
          : content.map((part) => (part.type === "text" ? part.text : `[${part.type}]`)).join("\n");
      return { from: block.is_error ? "tool error" : "tool output", id: block.tool_use_id, text };
    }
    default:
      return undefined;
  }
}
