import { fieldsOf } from "../../../contract/json.ts";
import { type Findings, quoted } from "./findings.ts";
import { isThinking, type SavedBlock } from "./saved-message.ts";

const MAX_MARKS = 4;

/** Checks the cache marks. `blocks` are in the cache's order: tools, system, messages, and the request itself. */
export function checkCacheMarks(blocks: readonly SavedBlock[], found: Findings): void {
  for (const { place, fields } of blocks.filter((block) => isThinking(block) && "cache_control" in block.fields)) {
    found.fix("cache-control", place, "Thinking cannot carry cache_control.", "Remove the mark.");
    delete fields.cache_control;
  }
  const marked = blocks.filter(({ fields }) => (fields.cache_control ?? null) !== null);
  // The marks in the middle go, because the first covers the fixed prefix and the last ones serve the next request.
  for (const { place, fields } of marked.splice(1, Math.max(0, marked.length - MAX_MARKS))) {
    found.fix(
      "cache-control",
      place,
      `The request has more than ${MAX_MARKS} cache_control marks.`,
      "Remove older marks as you add new ones.",
    );
    delete fields.cache_control;
  }
  let isShort = false;
  for (const { place, fields } of marked) {
    const { type, ttl = "5m", ...rest } = fieldsOf(fields.cache_control);
    const isValid = type === "ephemeral" && (ttl === "5m" || ttl === "1h") && Object.keys(rest).length === 0;
    if (!isValid || (ttl === "1h" && isShort)) {
      const problem = isValid ? "A 1h mark comes after a 5m one." : `${quoted(fields.cache_control)} is no cache mark.`;
      found.fix("cache-control", place, problem, 'Use {"type": "ephemeral"}.');
      fields.cache_control = { type: "ephemeral" };
    }
    isShort ||= !isValid || ttl === "5m";
  }
}
