import type { JsonSchema } from "../contract/tool.ts";

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === "object" && value !== null && !Array.isArray(value);

const HOLDS_SCHEMAS = [
  ...["items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "additionalProperties"],
  ...["unevaluatedProperties", "propertyNames", "not", "if", "then", "else", "allOf", "anyOf", "oneOf"],
];
const NAMES_SCHEMAS = ["properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions"];

/** A schema and every schema written inside it. References are not followed. */
export function subschemasOf(schema: unknown): JsonSchema[] {
  if (!isRecord(schema)) return [];
  const named = NAMES_SCHEMAS.map((keyword) => schema[keyword]).filter(isRecord);
  const inner = [...HOLDS_SCHEMAS.flatMap((keyword) => schema[keyword]), ...named.flatMap(Object.values)];
  return [schema, ...inner.flatMap(subschemasOf)];
}
