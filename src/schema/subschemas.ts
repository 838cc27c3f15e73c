import { unescape as unescapeUrl } from "node:querystring";
import { type Fields, fieldsOf, isRecord, partOf } from "../contract/json.ts";
import type { JsonSchema } from "../contract/tool.ts";

export const JSON_TYPES = ["string", "number", "integer", "boolean", "array", "object", "null"];

export const propertiesOf = ({ properties }: JsonSchema): Fields => fieldsOf(properties);

/** The values under a keyword that have to be schemas, each with the steps that lead to it. */
export function schemasUnder(keyword: string, value: unknown): [schema: unknown, steps: (string | number)[]][] {
  const holds = KEYWORD_RULES.get(keyword)?.holds;
  if (holds === "named schemas") {
    return Object.entries(fieldsOf(value))
      .filter(([, inner]) => keyword !== "dependencies" || !Array.isArray(inner))
      .map(([name, inner]) => [inner, [keyword, name]]);
  }
  if (!holds) return [];
  return Array.isArray(value) ? value.map((inner, index) => [inner, [keyword, index]]) : [[value, [keyword]]];
}

/** A schema and every schema written inside it. References are not followed. */
export function subschemasOf(schema: unknown): JsonSchema[] {
  if (!isRecord(schema)) return [];
  const inner = Object.entries(schema).flatMap(([keyword, value]) => schemasUnder(keyword, value));
  return [schema, ...inner.flatMap(([child]) => subschemasOf(child))];
}

/** Like `subschemasOf`, but it also follows each `$ref`, even into an extension keyword such as OpenAPI's `components`. */
export function reachableSchemas(start: JsonSchema, root = start): JsonSchema[] {
  const found = new Set(subschemasOf(start));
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

/** What the value of a keyword has to be. */
interface KeywordRule {
  /** The requirement in words, to follow "must be". */
  readonly expected: string;
  readonly accepts: (value: unknown) => boolean;
  /** Set if the value is a schema or a list of them, or an object whose values are schemas. */
  readonly holds?: "schemas" | "named schemas";
}

export const isSchema = (value: unknown): boolean => isRecord(value) || typeof value === "boolean";
const isText = (value: unknown): boolean => typeof value === "string";
const isNames = (value: unknown): boolean => Array.isArray(value) && value.every(isText);
const isList = (value: unknown): boolean => Array.isArray(value) && value.length > 0;

const GROUPS: [keywords: string, expected: string, accepts: KeywordRule["accepts"], holds?: KeywordRule["holds"]][] = [
  [
    "type",
    `one of ${JSON_TYPES.map((type) => `"${type}"`).join(", ")}`,
    (value) => [value].flat().every((it) => JSON_TYPES.some((type) => type === it)),
  ],
  ["required", "a list of property names", isNames],
  ["enum", "a list of values", isList],
  ["$ref $dynamicRef $recursiveRef $anchor $dynamicAnchor pattern format title description", "a string", isText],
  ["minimum maximum exclusiveMinimum exclusiveMaximum", "a number", Number.isFinite],
  ["multipleOf", "a number above 0", (value) => Number.isFinite(value) && Number(value) > 0],
  [
    "minLength maxLength minItems maxItems minProperties maxProperties minContains maxContains",
    "a whole number",
    (value) => Number.isInteger(value) && Number(value) >= 0,
  ],
  ["uniqueItems", "true or false", (value) => typeof value === "boolean"],
  [
    "properties patternProperties dependentSchemas $defs definitions",
    "an object of schemas",
    isRecord,
    "named schemas",
  ],
  ["dependencies", "an object of schemas or lists of property names", isRecord, "named schemas"],
  [
    "dependentRequired",
    "an object of lists of property names",
    (value) => isRecord(value) && Object.values(value).every(isNames),
  ],
  ["allOf anyOf oneOf prefixItems", "a list of schemas", isList, "schemas"],
  [
    "additionalProperties additionalItems unevaluatedProperties unevaluatedItems propertyNames contains not if then else",
    "a schema",
    isSchema,
    "schemas",
  ],
  ["items", "a schema", (value) => isSchema(value) || isList(value), "schemas"],
  ["const default", "a value", () => true],
];

export const KEYWORD_RULES: ReadonlyMap<string, KeywordRule> = new Map(
  GROUPS.flatMap(([keywords, expected, accepts, holds]) =>
    keywords.split(" ").map((keyword) => [keyword, { expected, accepts, holds }] as const),
  ),
);

/** The other keywords of the standard and of OpenAPI. Nothing checks their values. */
const OTHER_KEYWORDS = new Set([
  ...["$schema", "$id", "id", "$comment", "$vocabulary", "$recursiveAnchor", "examples", "example", "deprecated"],
  ...["readOnly", "writeOnly", "nullable", "contentEncoding", "contentMediaType", "contentSchema"],
]);

export const isKeyword = (name: string): boolean => KEYWORD_RULES.has(name) || OTHER_KEYWORDS.has(name);
