import { type Findings, quoted } from "./findings.ts";
import type { MatchedCall } from "./matching.ts";

const ID = /^[a-zA-Z0-9_-]+$/;

/** Makes the calls' ids valid and unique, and copies each call's id and toolset to its results. */
export function alignIds(calls: readonly MatchedCall[], found: Findings): void {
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
