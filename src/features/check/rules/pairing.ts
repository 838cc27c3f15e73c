import { addToGroup, groupBy } from "../../../contract/collections.ts";
import { type Findings, quoted } from "./findings.ts";
import {
  blocksIn,
  blocksOf,
  isBlank,
  isCall,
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

const ID = /^[a-zA-Z0-9_-]+$/;

/** Makes the calls' ids valid and unique, and copies each call's id and toolset to its results. */
function alignIds(calls: readonly MatchedCall[], found: Findings): void {
  const taken = new Set(calls.map(({ block }) => block.fields.id));
  const seen = new Set<unknown>();
  for (const [index, { block, result, updates }] of calls.entries()) {
    const { id, toolset_name } = block.fields;
    if (typeof id !== "string" || !ID.test(id) || seen.has(id)) {
      let fresh = `${String(id ?? "toolu").replace(/[^\w-]/g, "_")}_${index}`;
      while (taken.has(fresh)) fresh += "_";
      taken.add(fresh);
      const problem = seen.has(id) ? "is used by an earlier call" : "is not made of letters, digits, _ and -";
      found.fix(
        "call-id",
        block.place,
        `The id ${quoted(id)} ${problem}.`,
        `Give the call and its result another, such as ${quoted(fresh)}.`,
      );
      block.fields.id = fresh;
    }
    seen.add(id);
    for (const answer of result ? [result, ...updates] : []) {
      const { place, fields } = answer.block;
      fields.tool_use_id = block.fields.id;
      if ((fields.toolset_name ?? null) === (toolset_name ?? null)) continue;
      found.fix(
        "toolset-name",
        place,
        "The result's toolset_name differs from its call's.",
        toolset_name ? `Set it to ${quoted(toolset_name)}.` : "Remove it.",
      );
      if (toolset_name) fields.toolset_name = toolset_name;
      else delete fields.toolset_name;
    }
  }
}

/** A block, with the message that holds it and the index of that message's run. */
export interface BlockPosition {
  readonly block: SavedBlock;
  readonly message: SavedMessage;
  readonly run: number;
}

export interface MatchedCall extends BlockPosition {
  result?: BlockPosition;
  /** Extra results that have this call's id. */
  readonly duplicates: BlockPosition[];
  /** The later results that an async tool may send while its status is `running`. */
  readonly updates: BlockPosition[];
}

/** Finds each result's call, wherever the result is. Ids may repeat, so the nearest unanswered call is chosen. */
function matchResults(runs: readonly MessageRun[]): { calls: MatchedCall[]; orphans: BlockPosition[] } {
  const calls: MatchedCall[] = [];
  const latest = new Map<unknown, MatchedCall>();
  const waiting = new Map<unknown, MatchedCall[]>();
  const early: BlockPosition[] = [];
  for (const [run, messages] of runs.entries()) {
    const positions = messages.flatMap((message) =>
      message.blocks.map((block): BlockPosition => ({ block, message, run })),
    );
    const made = positions
      .filter(({ block, message }) => isCall(block) && message.role === "assistant")
      .map((position): MatchedCall => ({ ...position, duplicates: [], updates: [] }));
    for (const call of made) calls.push(call);
    // The calls are pushed in reverse, so that the first call of this run is on top of its stack.
    for (const call of made.toReversed()) addToGroup(waiting, call.block.fields.id, call);
    for (const position of positions.filter(({ block }) => isResult(block))) {
      const id = position.block.fields.tool_use_id;
      const [call, answered] = [waiting.get(id)?.pop(), latest.get(id)];
      if (call) {
        call.result = position;
        latest.set(id, call);
      } else if (!answered) early.push(position);
      else if (isRunning(answered) && position.message.role === "user" && run > answered.run + 1)
        answered.updates.push(position);
      else answered.duplicates.push(position);
    }
  }
  const orphans: BlockPosition[] = [];
  for (const position of early) {
    const id = position.block.fields.tool_use_id;
    const call = waiting.get(id)?.pop();
    if (call) {
      call.result = position;
      latest.set(id, call);
    } else (latest.get(id)?.duplicates ?? orphans).push(position);
  }
  return { calls, orphans };
}

const isRunning = ({ result, updates }: MatchedCall): boolean =>
  (updates.at(-1) ?? result)?.block.fields.status === "running";
