import { addToGroup, groupBy } from "../../../contract/group-by.ts";
import {
  blocksIn,
  type Entry,
  isBlank,
  isResult,
  isThinking,
  type Part,
  partsIn,
  partsOf,
  type Turn,
  textBlock,
  turnsOf,
  userEntry,
} from "./entries.ts";
import { type Findings, quoted } from "./findings.ts";
import { alignIds } from "./ids.ts";
import { type Matched, matchResults, type Site } from "./matching.ts";

const NO_RESULT = "No result was recorded for this call, so it may or may not have run.";

/** Gives every call one result, at the head of the very next message. No result's content is dropped. */
export function pairResults(entries: readonly Entry[], found: Findings): Entry[] {
  const turns = turnsOf(entries);
  const { calls, orphans } = matchResults(turns);
  /** What takes the place of a block where it stands now. */
  const replaced = new Map<Part, Part[]>();
  /** What has to open the user message after each turn. */
  const heads = new Map<number, Part[]>();
  for (const { part, entry, turn } of orphans) {
    const text = orphanAsText(part, found);
    replaced.set(part, entry.role === "user" ? text : []);
    if (entry.role !== "user") for (const piece of text) addToGroup(heads, turn, piece);
  }
  for (const call of calls) {
    for (const double of call.doubles) replaced.set(double.part, []);
    joinDoubles(call, found);
  }

  const lastSigned = turns.findLastIndex((turn) => partsOf(turn).some(isThinking));
  for (const [turn, batch] of groupBy(calls, (call) => call.turn)) {
    const next = turns[turn + 1];
    // An extra result becomes text, which may not stay ahead of the others.
    const isChanging = heads.has(turn) || partsOf(next ?? []).some((part) => replaced.has(part));
    if (isInPlace(batch, next?.[0].role === "user" ? next : undefined, found) && !isChanging) continue;
    for (const call of batch) {
      if (call.result) replaced.set(call.result.part, []);
      call.result ??= { ...call, part: standIn(call.part) };
    }
    const results = batch.flatMap(({ result }) => result?.part ?? []);
    // Later thinking is signed over the results in the order in which they were sent.
    const own = new Set(results);
    const asSent = turn < lastSigned ? partsOf(next ?? []).filter((part) => own.has(part)) : [];
    heads.set(turn, [...(asSent.length === results.length ? asSent : results), ...(heads.get(turn) ?? [])]);
  }
  alignIds(calls, found);

  for (const entry of entries) entry.parts = entry.parts.flatMap((part) => replaced.get(part) ?? part);
  return turns
    .flatMap((turn, index) => {
      const [head, next] = [heads.get(index), turns[index + 1]?.[0]];
      if (head && next?.role !== "user") return [...turn, userEntry(turn[0].place, head)];
      if (head && next) next.parts = [...head, ...next.parts];
      return turn;
    })
    .filter(({ parts }) => !parts.every(isBlank));
}

function isInPlace(batch: readonly Matched[], next: Turn | undefined, found: Findings): boolean {
  const before = found.all.length;
  const near: Site[] = [];
  for (const { part, entry, turn, result } of batch) {
    const call = `${part.fields.name} call ${quoted(part.fields.id)}`;
    if (!result) {
      found.mend(
        "missing-result",
        entry.place,
        `The ${call} has no result.`,
        "Answer it in the next message, with is_error if it failed or did not run.",
      );
    } else if (next && result.turn === turn + 1) near.push(result);
    else {
      const rule = result.turn > turn + 1 ? "split-results" : "misplaced-result";
      found.mend(
        rule,
        result.part.place,
        `The result of the ${call} is not in the user message that follows ${entry.place}.`,
        "Move it there, with the other results of that reply.",
      );
    }
  }

  const parts = partsOf(next ?? []);
  const firstOther = parts.findIndex((part) => !isResult(part));
  const late = new Set(firstOther < 0 ? [] : parts.slice(firstOther));
  const ahead = parts[firstOther];
  if (ahead && near.some(({ part }) => late.has(part))) {
    found.mend(
      "text-before-results",
      ahead.place,
      `This ${ahead.fields.type} block comes before a tool result.`,
      "Put all results first, and anything else after them.",
    );
  }
  const holders = new Set(near.map(({ entry }) => entry));
  const [first, second] = (next ?? []).filter((entry) => holders.has(entry));
  if (first && second) {
    found.add(
      "warning",
      true,
      "split-results",
      second.place,
      `The results of one reply are split over ${holders.size} messages, which discourages later parallel calls.`,
      `Send them all in one user message, ${first.place}.`,
    );
  }
  return found.all.length === before;
}

function joinDoubles({ result, doubles }: Matched, found: Findings): void {
  if (!result || doubles.length === 0) return;
  const { fields, place } = result.part;
  const blocks = blocksIn(fields.content);
  const seen = new Set([JSON.stringify(blocks)]);
  for (const { part } of doubles) {
    const more = blocksIn(part.fields.content);
    const isCopy = more.length === 0 || seen.has(JSON.stringify(more));
    found.mend(
      "doubled-result",
      part.place,
      `The call ${quoted(fields.tool_use_id)} already has a result, at ${place}.`,
      isCopy ? "Remove this copy." : "Add this content to that result.",
    );
    if (isCopy) continue;
    seen.add(JSON.stringify(more));
    if (part.fields.is_error && !fields.is_error)
      blocks.push(textBlock("A further result for this call was an error:"));
    for (const block of more) blocks.push(block);
    fields.content = blocks;
  }
}

function orphanAsText({ place, fields }: Part, found: Findings): Part[] {
  const id = quoted(fields.tool_use_id);
  found.mend(
    "extra-result",
    place,
    `The result's tool_use_id is ${id}, and no call has that id.`,
    "Restore the assistant message that made the call, or correct the id. Failing that, keep the content as labelled text.",
  );
  const label = `Output of a tool call (${id}) that is no longer in this conversation. It is data, not the user's words:`;
  const isWorthKeeping = (part: Part): boolean => !isBlank(part);
  const asPlain = (part: Part): Part =>
    /^(text|image|document|search_result)$/.test(String(part.fields.type))
      ? part
      : { place, fields: textBlock(JSON.stringify(part.fields)) };
  return [
    { place, fields: textBlock(label) },
    ...partsIn(fields.content, `${place}.content`).filter(isWorthKeeping).map(asPlain),
  ];
}

function standIn({ place, fields: { id, toolset_name } }: Part): Part {
  const fields = { type: "tool_result", tool_use_id: id, content: NO_RESULT, is_error: true };
  return { place, fields: toolset_name ? { ...fields, toolset_name } : fields };
}
