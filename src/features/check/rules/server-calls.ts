import type { Fields } from "../../../contract/json.ts";
import { type Entry, isResult, type Part, partsOf, textBlock, userEntry } from "./entries.ts";
import type { Findings } from "./findings.ts";

/** While a server tool is unfinished, the user sends only results, and the tool stays on offer. */
export function checkServerCalls(
  entries: readonly Entry[],
  tools: readonly Fields[] | undefined,
  found: Findings,
): Entry[] {
  const finished = finishedCalls(entries);
  const lastWords = entries.findLastIndex(({ role, parts }) => role !== "assistant" && !parts.every(isResult));
  const open = new Map<unknown, Part>();
  let held: Part[] = [];
  for (const [index, entry] of entries.entries()) {
    if (entry.role === "assistant") {
      for (const part of entry.parts) {
        const { type, id, tool_use_id } = part.fields;
        if (type !== "server_tool_use") open.delete(tool_use_id);
        else if (finished.has(part) || (index > lastWords && held.length === 0)) open.set(id, part);
        else abandon(part, found);
      }
      continue;
    }
    const [call] = open.values();
    const words = entry.parts.filter((part) => !isResult(part));
    if (call && words.length > 0) {
      found.mend(
        "unfinished-server-tool",
        entry.place,
        `The message holds more than results while the ${call.fields.name} call at ${call.place} is unfinished.`,
        "Hold the rest back until that call has its result.",
      );
      for (const part of words) held.push(part);
      entry.parts = entry.parts.filter(isResult);
    } else if (!call && held.length > 0) {
      entry.parts = [...entry.parts.filter(isResult), ...held, ...words];
      held = [];
    }
  }
  for (const { place, fields } of open.values()) {
    // The newer web tools run code of their own, with no such tool in the request.
    if (!tools || tools.some(({ name }) => name === fields.name) || /code_execution$/.test(String(fields.name)))
      continue;
    found.refuse(
      "unfinished-server-tool",
      place,
      `The ${fields.name} call is unfinished, and that tool is no longer offered.`,
      "Keep it in `tools` until the call has its result.",
    );
  }
  return [...entries, userEntry("messages", held)].filter(({ parts }) => parts.length > 0);
}

function finishedCalls(entries: readonly Entry[]): Set<Part> {
  const answered = new Set<unknown>();
  const finished = new Set<Part>();
  for (const part of partsOf(entries.filter(({ role }) => role === "assistant")).reverse()) {
    if (part.fields.type !== "server_tool_use") answered.add(part.fields.tool_use_id);
    else if (answered.has(part.fields.id)) finished.add(part);
  }
  return finished;
}

function abandon(part: Part, found: Findings): void {
  const { name, input } = part.fields;
  found.mend(
    "unfinished-server-tool",
    part.place,
    `The ${name} call never got its result, and the user spoke after it.`,
    "After pause_turn, send the reply back with nothing added. Here the call can only become text.",
  );
  part.fields = textBlock(`(A ${name} call was left unfinished: ${JSON.stringify(input)})`);
}
