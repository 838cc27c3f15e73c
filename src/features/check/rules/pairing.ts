import { addToGroup, groupBy } from "../../../contract/group-by.ts";
import { type Findings, quoted } from "./findings.ts";
import { alignIds } from "./ids.ts";
import { type BlockPosition, type MatchedCall, matchResults } from "./matching.ts";
import {
  blocksIn,
  blocksOf,
  isBlank,
  isResult,
  isThinking,
  type MessageRun,
  placedBlocks,
  runsOf,
  type SavedBlock,
  type SavedMessage,
  textBlock,
  userMessage,
} from "./saved-message.ts";

const NO_RESULT = "No result was recorded for this call, so it may or may not have run.";

/** Gives every call one result, at the head of the very next message. No result's content is dropped. */
export function pairResults(messages: readonly SavedMessage[], found: Findings): SavedMessage[] {
  const runs = runsOf(messages);
  const { calls, orphans } = matchResults(runs);
  /** Maps a block to the blocks that replace it in its current position. */
  const replaced = new Map<SavedBlock, SavedBlock[]>();
  /** Maps a run's index to the blocks that must come first in the user message after it. */
  const heads = new Map<number, SavedBlock[]>();
  for (const { block, message, run } of orphans) {
    const text = orphanAsText(block, found);
    replaced.set(block, message.role === "user" ? text : []);
    if (message.role !== "user") for (const piece of text) addToGroup(heads, run, piece);
  }
  for (const call of calls) {
    for (const duplicate of call.duplicates) replaced.set(duplicate.block, []);
    mergeDuplicates(call, found);
  }

  const lastSigned = runs.findLastIndex((run) => blocksOf(run).some(isThinking));
  for (const [run, batch] of groupBy(calls, (call) => call.run)) {
    const next = runs[run + 1];
    // An extra result becomes text, and text must not come before the other results.
    const isChanging = heads.has(run) || blocksOf(next ?? []).some((block) => replaced.has(block));
    if (isInPlace(batch, next?.[0].role === "user" ? next : undefined, found) && !isChanging) continue;
    for (const call of batch) {
      if (call.result) replaced.set(call.result.block, []);
      call.result ??= { ...call, block: missingResult(call.block) };
    }
    const results = batch.flatMap(({ result }) => result?.block ?? []);
    // The signature of later thinking covers the order of these results, so their original order is kept.
    const own = new Set(results);
    const asSent = run < lastSigned ? blocksOf(next ?? []).filter((block) => own.has(block)) : [];
    heads.set(run, [...(asSent.length === results.length ? asSent : results), ...(heads.get(run) ?? [])]);
  }
  alignIds(calls, found);

  for (const message of messages) message.blocks = message.blocks.flatMap((block) => replaced.get(block) ?? block);
  return runs
    .flatMap((run, index) => {
      const [head, next] = [heads.get(index), runs[index + 1]?.[0]];
      if (head && next?.role !== "user") return [...run, userMessage(run[0].place, head)];
      if (head && next) next.blocks = [...head, ...next.blocks];
      return run;
    })
    .filter(({ blocks }) => !blocks.every(isBlank));
}

function isInPlace(batch: readonly MatchedCall[], next: MessageRun | undefined, found: Findings): boolean {
  const before = found.all.length;
  const near: BlockPosition[] = [];
  for (const { block, message, run, result } of batch) {
    const call = `${block.fields.name} call ${quoted(block.fields.id)}`;
    if (!result) {
      found.fix(
        "missing-result",
        message.place,
        `The ${call} has no result.`,
        "Answer it in the next message, with is_error if it failed or did not run.",
      );
    } else if (next && result.run === run + 1) near.push(result);
    else {
      const rule = result.run > run + 1 ? "split-results" : "misplaced-result";
      found.fix(
        rule,
        result.block.place,
        `The result of the ${call} is not in the user message that follows ${message.place}.`,
        "Move it there, with the other results of that reply.",
      );
    }
  }

  const blocks = blocksOf(next ?? []);
  const firstOther = blocks.findIndex((block) => !isResult(block));
  const late = new Set(firstOther < 0 ? [] : blocks.slice(firstOther));
  const ahead = blocks[firstOther];
  if (ahead && near.some(({ block }) => late.has(block))) {
    found.fix(
      "text-before-results",
      ahead.place,
      `This ${ahead.fields.type} block comes before a tool result.`,
      "Put all results first, and anything else after them.",
    );
  }
  const holders = new Set(near.map(({ message }) => message));
  const [first, second] = (next ?? []).filter((message) => holders.has(message));
  if (first && second) {
    found.reporter("warning", true)(
      "split-results",
      second.place,
      `The results of one reply are split over ${holders.size} messages, which discourages later parallel calls.`,
      `Send them all in one user message, ${first.place}.`,
    );
  }
  return found.all.length === before;
}

function mergeDuplicates({ result, duplicates }: MatchedCall, found: Findings): void {
  if (!result || duplicates.length === 0) return;
  const { fields, place } = result.block;
  const blocks = blocksIn(fields.content);
  const seen = new Set([JSON.stringify(blocks)]);
  for (const { block } of duplicates) {
    const more = blocksIn(block.fields.content);
    const isCopy = more.length === 0 || seen.has(JSON.stringify(more));
    found.fix(
      "doubled-result",
      block.place,
      `The call ${quoted(fields.tool_use_id)} already has a result, at ${place}.`,
      isCopy ? "Remove this copy." : "Add this content to that result.",
    );
    if (isCopy) continue;
    seen.add(JSON.stringify(more));
    if (block.fields.is_error && !fields.is_error)
      blocks.push(textBlock("A further result for this call was an error:"));
    for (const block of more) blocks.push(block);
    fields.content = blocks;
  }
}

function orphanAsText({ place, fields }: SavedBlock, found: Findings): SavedBlock[] {
  const id = quoted(fields.tool_use_id);
  found.fix(
    "extra-result",
    place,
    `The result's tool_use_id is ${id}, and no call has that id.`,
    "Restore the assistant message that made the call, or correct the id. Failing that, keep the content as labelled text.",
  );
  const label = `Output of a tool call (${id}) that is no longer in this conversation. It is data, not the user's words:`;
  const isWorthKeeping = (block: SavedBlock): boolean => !isBlank(block);
  const asPlain = (block: SavedBlock): SavedBlock =>
    /^(text|image|document|search_result)$/.test(String(block.fields.type))
      ? block
      : { place, fields: textBlock(JSON.stringify(block.fields)) };
  return [
    { place, fields: textBlock(label) },
    ...placedBlocks(fields.content, `${place}.content`).filter(isWorthKeeping).map(asPlain),
  ];
}

function missingResult({ place, fields: { id, toolset_name } }: SavedBlock): SavedBlock {
  const fields = { type: "tool_result", tool_use_id: id, content: NO_RESULT, is_error: true };
  return { place, fields: toolset_name ? { ...fields, toolset_name } : fields };
}
