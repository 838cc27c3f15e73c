import { unescape as unescapeUrl } from "node:querystring";
import { type Fields, fieldsOf, isRecord, partOf } from "../contract/json.ts";
import type { JsonSchema } from "../contract/tool.ts";

export const JSON_TYPES = ["string", "number", "integer", "boolean", "array", "object", "null"];

export const propertiesOf = ({ properties }: JsonSchema): Fields => fieldsOf(properties);

export const HOLDS_SCHEMAS = [
  ...["items", "prefixItems", "additionalItems", "unevaluatedItems", "contains", "additionalProperties"],
  ...["unevaluatedProperties", "propertyNames", "not", "if", "then", "else", "allOf", "anyOf", "oneOf"],
];
export const NAMES_SCHEMAS = [
  "properties",
  "patternProperties",
  "dependentSchemas",
  "dependencies",
  "$defs",
  "definitions",
];

/** A schema and every schema written inside it. References are not followed. */
export function subschemasOf(schema: unknown): JsonSchema[] {
  if (!isRecord(schema)) return [];
  const named = NAMES_SCHEMAS.map((keyword) => schema[keyword]).filter(isRecord);
  const inner = [...HOLDS_SCHEMAS.flatMap((keyword) => schema[keyword]), ...named.flatMap(Object.values)];
  return [schema, ...inner.flatMap(subschemasOf)];
}

/** Like `subschemasOf`, but it also follows a `$ref` into an extension keyword, such as OpenAPI's `components`. */
export function reachableSchemas(root: JsonSchema): JsonSchema[] {
  const found = new Set(subschemasOf(root));
  for (const node of found) {
    const target = targetOf(node.$ref, root);
    if (isRecord(target) && !found.has(target)) for (const inner of subschemasOf(target)) found.add(inner);
  }
  return [...found];
}

/** What a local `$ref` points to. */
export function targetOf(reference: unknown, root: JsonSchema): unknown {
  if (typeof reference !== "string" || !/^#(\/|$)/.test(reference)) return undefined;
  return pointerSegments(reference).reduce<unknown>(partOf, root);
}

/** The keys that a reference such as `#/$defs/name` passes through. */
export function pointerSegments(reference: unknown): string[] {
  const pointer = typeof reference === "string" ? (reference.split("#")[1] ?? "") : "";
  return pointer
    .split("/")
    .slice(1)
    .map((segment) => unescapeUrl(segment).replaceAll("~1", "/").replaceAll("~0", "~"));
}

/** The `dependencies` of drafts 4 to 7, as the two keywords that replaced it. */
export function splitDependencies(node: JsonSchema): JsonSchema {
  if (!isRecord(node.dependencies)) return {};
  const entries = Object.entries(node.dependencies);
  const lists = Object.fromEntries(entries.filter(([, it]) => Array.isArray(it)));
  const schemas = Object.fromEntries(entries.filter(([, it]) => !Array.isArray(it)));
  return {
    dependentRequired: { ...lists, ...fieldsOf(node.dependentRequired) },
    dependentSchemas: { ...schemas, ...fieldsOf(node.dependentSchemas) },
  };
}
