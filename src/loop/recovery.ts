// What the loop does when a request fails. A block that the server refuses would fail every later request too, so it
// has to leave the history.
import { type BlockPosition, type RefusedBlocks, RequestError, TooLongError } from "../contract/errors.ts";
import type { TurnOutcome } from "../contract/event.ts";
import { isMedia } from "../contract/media.ts";
import type { Block, Message } from "../contract/model.ts";
import { compact, seenMessages } from "./compact.ts";
import {
  isThinking,
  mediaIn,
  ROUND_ENDED,
  unfinishedServerCalls,
  userMessage,
  withBlocksReplaced,
} from "./messages.ts";
import { CARRY_ON } from "./notes.ts";
import { tooLong } from "./stops.ts";
import type { Turn } from "./turn.ts";

const LEFT_OUT: Record<RefusedBlocks["kind"], string> = {
  media: "an image or a PDF",
  image: "an image",
  document: "a PDF",
  thinking: "the model's earlier thinking",
  other: "a block",
  unknown: "a request, but took it without an image, a PDF, unsigned thinking or a call's output",
};

/** Repairs the history, so that the request is worth sending again. If that fails, it ends the turn or throws the error. */
export async function recoverFrom(turn: Turn, error: unknown): Promise<TurnOutcome | undefined> {
  if (error instanceof TooLongError)
    return (await compact(turn, { isNeeded: true })) ? undefined : tooLong(error.message);
  const refused = error instanceof RequestError ? error.refused : undefined;
  if (refused && dropRefused(turn, refused)) return undefined;
  // A summary holds none of the old blocks, so it cures any other block that the server has named.
  const before = beforeGuessing(turn);
  if (refused?.positions.length && (await compact(turn, { isNeeded: true }))) {
    const warning = `The API refused a part of the history, so a summary has replaced it: ${refused.reason}.`;
    turn.guess = { before, last: turn.history.messages.at(-1), warning };
    return undefined;
  }
  throw error;
}

const beforeGuessing = ({ history, guess }: Turn): readonly Message[] => guess?.before ?? history.messages;

function dropRefused(turn: Turn, { kind, positions, reason }: RefusedBlocks): boolean {
  const { history, emit } = turn;
  const blocks = suspectsIn(history.messages, kind, positions);
  const suspects = new Set(blocks.length === 0 && kind === "unknown" ? unansweredResults(turn) : blocks);
  if (suspects.size === 0) return false;
  const text = `${blocks.length > 0 ? FILE_LEFT_OUT : OUTPUT_LEFT_OUT}${reason}.]`;
  const before = beforeGuessing(turn);
  leaveOut(turn, suspects, text);
  const warning = `The API refused ${LEFT_OUT[kind]}, so it is left out: ${reason}.`;
  if (kind === "unknown" || kind === "other") turn.guess = { before, last: history.messages.at(-1), warning };
  else emit({ type: "notice", level: "warning", text: warning });
  return true;
}

const FILE_LEFT_OUT = "[Left out, because the API refused this or another file of the same request: ";
const OUTPUT_LEFT_OUT =
  "[This call has ended, so repeat no action. Its output is left out, because the API refused the request: ";

/**
 * The results on which an earlier turn ended. A gateway's filter may refuse their text, but that is rare, so they are
 * suspected only once the user's next message has failed too.
 */
function unansweredResults(turn: Turn): Block[] {
  if (turn.tally.replies > 0 || turn.unseen.length === 0) return [];
  const older = seenMessages(turn);
  return older
    .slice(older.findLastIndex(({ role }) => role === "assistant") + 1)
    .flatMap(({ content }) => content)
    .filter((block) => block.type === "tool_result" && !`${block.content}`.startsWith(OUTPUT_LEFT_OUT));
}

/** As a turn ends, puts back the blocks that no reply has shown to be the cause, unless the history has moved on. */
export function takeBackGuess({ history, guess }: Turn): void {
  if (!guess || guess.last !== history.messages.at(-1)) return;
  history.record({ type: "compaction", messages: guess.before });
}

/** The blocks to leave out: those that the error names, or else those that no reply has followed, or else all of the kind. */
function suspectsIn(
  messages: readonly Message[],
  kind: RefusedBlocks["kind"],
  positions: readonly BlockPosition[],
): object[] {
  const thinking = messages.flatMap(({ content }) => content.filter(isThinking));
  const named = positions.flatMap((position) => blocksAt(messages, position));
  if (kind === "thinking" || (kind === "other" && named.some(({ type }) => /thinking$/.test(type)))) return thinking;
  const namedMedia = named.filter(
    (block) => isMedia(block) && (block.type === kind || !["image", "document"].includes(kind)),
  );
  if (namedMedia.length > 0 || kind === "other") return namedMedia;

  const mediaOfKind = (some: readonly Message[]): object[] =>
    some.flatMap(mediaIn).filter(({ type }) => type === kind || kind === "media" || kind === "unknown");
  const unanswered = mediaOfKind(messages.slice(-1));
  if (unanswered.length > 0) return unanswered;
  const unsigned = kind === "unknown" ? thinking.filter((block) => block.type === "thinking" && !block.signature) : [];
  return [...mediaOfKind(messages), ...unsigned];
}

function blocksAt(messages: readonly Message[], { message, block, part }: BlockPosition): { type: string }[] {
  const content = messages[message]?.content ?? [];
  return (block === undefined ? content : content.slice(block, block + 1)).flatMap((outer): { type: string }[] => {
    if (outer.type !== "tool_result" || !Array.isArray(outer.content)) return [outer];
    return part === undefined ? outer.content : outer.content.slice(part, part + 1);
  });
}

/**
 * Puts `text` in the place of the suspect media and results. A thinking block is signed together with all that precedes
 * it, so all thinking after the first change goes too.
 */
function leaveOut(turn: Turn, suspects: ReadonlySet<object>, text: string): void {
  const { history } = turn;
  const { lastReply } = history;
  const replacements = new Map<Block, Block[]>();
  for (const block of history.messages.flatMap(({ content }) => content)) {
    if (isThinking(block) && (suspects.has(block) || replacements.size > 0)) replacements.set(block, []);
    if (isMedia(block) && suspects.has(block)) replacements.set(block, [{ type: "text", text }]);
    if (block.type === "tool_result" && suspects.has(block)) replacements.set(block, [{ ...block, content: text }]);
    if (block.type !== "tool_result" || !Array.isArray(block.content)) continue;
    if (!block.content.some((part) => suspects.has(part))) continue;
    const content = block.content.map((part) => (suspects.has(part) ? { type: "text" as const, text } : part));
    replacements.set(block, [{ ...block, content }]);
  }
  // The API wants the thinking of a round of calls until the round is over, so a round that loses it is ended.
  const open = unfinishedServerCalls(lastReply);
  const isInRound = open.size > 0 || lastReply.some(({ type }) => type === "tool_use");
  const endsRound = isInRound && lastReply.some((block) => replacements.has(block));
  for (const block of endsRound ? lastReply : [])
    if (block.type === "server_tool_use" && open.has(block.id)) replacements.set(block, []);
  const repair = (messages: readonly Message[]): Message[] =>
    withBlocksReplaced(messages, (block) => replacements.get(block) ?? block);
  const ending = endsRound ? [ROUND_ENDED, userMessage(CARRY_ON)] : [];
  history.record({ type: "compaction", messages: [...repair(history.messages), ...ending] });
  turn.unseen = repair(turn.unseen);
}
