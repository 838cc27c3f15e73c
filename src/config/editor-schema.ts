import * as z from "zod";
import { configSchema } from "./schema.ts";

/** The config's JSON Schema. Draft 7 is the one that YAML editors know best. */
export function editorSchema(): object {
  return z.toJSONSchema(configSchema, {
    target: "draft-7",
    io: "input",
    override({ jsonSchema, path }) {
      // The loader takes `[sleep, 1]` as it was typed, so an editor must not mark the number.
      const isArgument = path.some((part) => ["run", "args", "env", "headers"].includes(String(part)));
      if (isArgument && jsonSchema.type === "string" && path.at(-1) !== "propertyNames") {
        Object.assign(jsonSchema, { type: ["string", "number", "boolean"] });
      }
    },
  });
}
