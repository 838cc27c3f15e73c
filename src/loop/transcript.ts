// The history as text: its size, the transcript from which a summary is made, and the parts that are kept as they are.

import { mediaSizeOf } from "../contract/media.ts";
import { type Block, callsIn, type Message } from "../contract/model.ts";
import { fairShare, keepEnds } from "../contract/text.ts";
import { mediaIn } from "./messages.ts";
import { isNewsNote, isOwnNote } from "./notes.ts";

const TOKENS_PER_IMAGE = 2000;
const TOKENS_PER_PDF_PAGE = 3000;
const MIN_ENTRY_LENGTH = 120;

interface Entry {
  readonly from: string;
  readonly id?: string;
  readonly text: string;
}

/** The history in about `limit` characters. Long entries are cut first, but an earlier summary comes first and whole. */
export function transcriptOf(messages: readonly Message[], limit: number): string {
  const [earlier] = resultsOf("recall_summary", messages);
  const entries = entriesOf(messages).filter(({ id }) => !earlier || id !== earlier.id);
  const room = Math.max(limit / 2, limit - (earlier?.text.length ?? 0));
  const lengths = entries.map(({ text }) => text.length);
  const share = Math.max(MIN_ENTRY_LENGTH, fairShare(lengths, room * 0.75));
  // One JSON value a line, so that a tool's output cannot pass for another speaker's line.
  const lines = entries.map(({ text, ...label }) =>
    JSON.stringify({ ...label, text: keepEnds(text, share, "too long") }),
  );
  const rest = keepEnds(lines.join("\n"), room, "the middle of the conversation is left out");
  // A summary that a model with a far larger window wrote may be more than this one can take.
  const text = earlier && keepEnds(earlier.text, limit * 2, "too long");
  return text ? `${JSON.stringify({ from: "earlier summary", text })}\n${rest}` : rest;
}

/** All the text of the history, with its own line breaks, so that it can be searched and read in pages. */
export const wholeTranscriptOf = (messages: readonly Message[]): string =>
  entriesOf(messages)
    .map(({ from, text }) => `--- ${from}\n${text}\n`)
    .join("");

/** The successful results of the calls with this name, the oldest first. */
export function resultsOf(name: string, messages: readonly Message[]): Entry[] {
  const ids = new Set(
    messages.flatMap(({ content }) => callsIn(content).flatMap((call) => (call.name === name ? call.id : []))),
  );
  const blocks = messages.flatMap(({ content }) => content);
  return blocks.flatMap((block) =>
    block.type === "tool_result" && !block.is_error && ids.has(block.tool_use_id) ? (entryOf("user", block) ?? []) : [],
  );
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
export const tokensIn = (text: string): number => Buffer.byteLength(text) / 3.5;

export function estimateTokens(messages: readonly Message[]): number {
  const { images, pages } = mediaSizeOf(messages.flatMap(mediaIn));
  const media = images * TOKENS_PER_IMAGE + pages * TOKENS_PER_PDF_PAGE;
  return entriesOf(messages).reduce((sum, { text }) => sum + tokensIn(text), media);
}

const entriesOf = (messages: readonly Message[]): Entry[] =>
  messages.flatMap(({ role, content }) => content.flatMap((block) => entryOf(role, block) ?? []));

function entryOf(role: Message["role"], block: Block): Entry | undefined {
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
