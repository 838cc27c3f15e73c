import type { ToolSettings } from "../../../src/config/tool-schema.ts";

/** Tells the model which calls of a tool overlap, and the tool's limits. */
export function schedulingText({ reads, writes, concurrency, rate, max_failures }: ToolSettings): string {
  const limits = [
    concurrency && `${concurrency} at a time`,
    rate && `at most ${rate}`,
    max_failures && `after ${max_failures} failed in a turn, the rest are skipped`,
  ].filter(Boolean);
  return overlapText(reads, writes) + (limits.length > 0 ? ` Limits: ${limits.join("; ")}.` : "");
}

export const LIST_TEXT =
  "The items of one list run together. A later call to a tool that takes a list waits for them, and is skipped if one failed.";

function overlapText(reads: ToolSettings["reads"], writes: ToolSettings["writes"]): string {
  if (writes ? writes.includes("*") : !reads) return "Each call runs alone.";
  if (!writes?.length) return "Its calls overlap with each other.";
  return `Its calls overlap unless they share ${writes.join(" or ")}, and a failure does not stop the others.`;
}
