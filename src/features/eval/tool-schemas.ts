import type { Tool } from "@anthropic-ai/sdk/resources/messages";
import type * as z from "zod";
import { messageOf } from "../../contract/errors.ts";
import { schemaFaults } from "../../schema/faults.ts";
import { validatorFor } from "../../schema/validator.ts";

/** A schema that is misspelt or cannot be used would let every input count as right. */
export function checkToolSchemas(
  tools: readonly Tool[],
  own: readonly Pick<Tool, "name">[],
  context: z.RefinementCtx,
): void {
  for (const { name, input_schema } of tools) {
    const index = own.findIndex((tool) => tool.name === name);
    const place = index < 0 ? ["from"] : ["tools", index, "input_schema"];
    try {
      validatorFor(input_schema);
    } catch (error) {
      const message = `the schema of ${name} cannot be used: ${messageOf(error)}.`;
      context.addIssue({ code: "custom", path: place, message });
      continue;
    }
    // A tool that comes from elsewhere is judged as it is, because the suite's author may be unable to change it.
    if (index < 0) continue;
    for (const { path, why, kind } of schemaFaults(input_schema))
      if (kind === "misspelt") context.addIssue({ code: "custom", path: [...place, ...path], message: why });
  }
}
