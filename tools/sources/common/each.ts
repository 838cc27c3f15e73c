import { textsOf } from "../../../src/config/template.ts";
import { isRecord } from "../../../src/contract/json.ts";
import type { Tool } from "../../../src/contract/tool.ts";
import { propertiesOf } from "../../../src/schema/subschemas.ts";
import { foldResults } from "../../common/fold.ts";
import { invalidInput } from "../../common/invalid-input.ts";
import type { UserTool } from "./source.ts";

const LIST_TEXT =
  "The items of one list run together. A later call to a tool that takes a list waits for them, and is skipped if one failed.";

/** Changes the tool's `each` input into a list. Every value becomes a call of its own. */
export function withEach(tool: UserTool): Tool {
  const { name, each, inputSchema } = tool;
  const properties = propertiesOf(inputSchema);
  const one = each === undefined ? undefined : properties[each];
  if (each === undefined || !isRecord(one)) return tool;
  const { default: fallback, description, ...items } = one;
  const list = {
    type: "array",
    items,
    minItems: 1,
    description: `A list, with one call made for each item.${description ? ` Each item: ${description}` : ""}`,
    ...(fallback !== undefined && { default: [fallback] }),
  };
  return {
    ...tool,
    takesList: true,
    scheduling: `${tool.scheduling} ${LIST_TEXT}`,
    inputSchema: { ...inputSchema, properties: { ...properties, [each]: list } },
    prepare(raw) {
      const values = isRecord(raw) ? raw[each] : undefined;
      if (!isRecord(raw) || !Array.isArray(values)) return tool.prepare(raw);
      if (values.length === 0) throw invalidInput(name, [`${each}: the list is empty`]);
      const label = ["output", "is_error", "images"].includes(each) ? "value" : each;
      return {
        kind: "fan-out",
        list: "step",
        summary: `${values.length} × ${each}: ${textsOf(values.slice(0, 3)).join(", ")}${values.length > 3 ? ", …" : ""}`,
        children: values.map((value) => {
          const input = { ...raw, [each]: value };
          return { name, input, prepare: () => tool.prepare(input) };
        }),
        fold(results) {
          const content = foldResults(
            values.map((value) => ({ [label]: value })),
            results,
          );
          // The API refuses images in an error, so a result that has images is never marked as one.
          return { content, isError: content.length === 1 && results.some(({ isError }) => isError) };
        },
      };
    },
  };
}
