import { unescape as unescapeUrl } from "node:querystring";
import { type Fields, fieldsOf, isRecord, partOf } from "../contract/json.ts";
import type { JsonSchema } from "../contract/tool.ts";

export const JSON_TYPES = ["string", "number", "integer", "boolean", "array", "object", "null"];

export const propertiesOf = ({ properties }: JsonSchema): Fields => fieldsOf(properties);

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

/** What a local `$ref` points to. */
export function targetOf(reference: unknown, root: JsonSchema): unknown {
  if (typeof reference !== "string" || !/^#(\/|$)/.test(reference)) return undefined;
  let node: unknown = root;
  for (const segment of reference.split("/").slice(1)) {
    const name = unescapeUrl(segment).replaceAll("~1", "/").replaceAll("~0", "~");
    node = partOf(node, name);
  }
  return node;
}
