import { attempt } from "../contract/errors.ts";
import { fieldsOf, isRecord } from "../contract/json.ts";
import type { JsonSchema } from "../contract/tool.ts";
import { JSON_TYPES, KEYWORD_RULES, reachableSchemas, splitDependencies } from "./subschemas.ts";
import { unicodePattern } from "./validator.ts";

/**
 * Converts any schema to valid draft 2020-12, which the API requires. Keywords that cannot be converted are dropped.
 */
export function tidySchema(schema: unknown): JsonSchema {
  if (!isRecord(schema)) return schema === false ? { not: {} } : {};
  const entries = Object.entries(modernised(schema)).flatMap(([keyword, value]) => {
    const kept = READERS.get(keyword)?.(value);
    return kept === undefined ? [] : [[keyword, kept]];
  });
  return Object.fromEntries(entries);
}

/** Rewrites, in place, the two forms of draft 4 and OpenAPI that a validator of later drafts would misread. */
export function upgradeInPlace(schema: JsonSchema): void {
  for (const node of reachableSchemas(schema)) {
    const upgraded = boundsAndNullable(node);
    Object.assign(node, upgraded);
    for (const bound of ["exclusiveMinimum", "exclusiveMaximum"]) if (node[bound] === false) delete node[bound];
    if (!upgraded.type) continue;
    if (Array.isArray(node.enum) && !node.enum.includes(null)) node.enum = [...node.enum, null];
    delete node.nullable;
  }
}

/** Returns the draft 2020-12 keywords for draft 4's exclusive bounds and for OpenAPI's `nullable`. */
function boundsAndNullable(node: JsonSchema): JsonSchema {
  return {
    ...(node.exclusiveMinimum === true && "minimum" in node && { exclusiveMinimum: node.minimum }),
    ...(node.exclusiveMaximum === true && "maximum" in node && { exclusiveMaximum: node.maximum }),
    ...(node.nullable === true && typeof node.type === "string" && { type: [node.type, "null"] }),
  };
}

function modernised(schema: JsonSchema): JsonSchema {
  const { items, additionalItems, properties, required } = schema;
  const marked = Object.entries(fieldsOf(properties)).filter(([, it]) => isRecord(it) && it.required === true);
  return {
    ...schema,
    ...(Array.isArray(items) && { prefixItems: items, items: additionalItems }),
    ...boundsAndNullable(schema),
    ...splitDependencies(schema),
    ...(marked.length > 0 && {
      required: [...(Array.isArray(required) ? required : []), ...marked.map(([name]) => name)],
    }),
  };
}

type Reader = (value: unknown) => unknown;

const when =
  (fits: (value: unknown) => boolean): Reader =>
  (value) =>
    fits(value) ? value : undefined;
const one: Reader = (value) => (typeof value === "boolean" ? value : isRecord(value) ? tidySchema(value) : undefined);
const list: Reader = (value) => (Array.isArray(value) && value.length > 0 ? value.map(tidySchema) : undefined);
const named: Reader = (value) =>
  isRecord(value) ? Object.fromEntries(Object.entries(value).map(([name, it]) => [name, tidySchema(it)])) : undefined;
const names: Reader = (value) =>
  Array.isArray(value) ? [...new Set(value.filter((it) => typeof it === "string"))] : undefined;

function types(value: unknown): unknown {
  const kinds = [...new Set([value].flat().map((kind) => (typeof kind === "string" ? kind.toLowerCase() : "")))];
  if (kinds.length === 0 || !kinds.every((kind) => JSON_TYPES.includes(kind))) return undefined;
  return kinds.length === 1 ? kinds[0] : kinds;
}

function pattern(value: unknown): unknown {
  return attempt(() => (typeof value === "string" && unicodePattern(value) ? value : undefined));
}

const GROUPS: [string, Reader][] = [
  [
    "title description format $ref contentEncoding contentMediaType",
    (it) => (typeof it === "string" ? it.toWellFormed() : undefined),
  ],
  ["uniqueItems deprecated", when((it) => typeof it === "boolean")],
  ["enum examples", when(Array.isArray)],
  ["default const", (it) => it],
  ["items contains additionalProperties propertyNames not if then else", one],
  ["anyOf oneOf allOf prefixItems", list],
  ["properties patternProperties dependentSchemas $defs definitions", named],
  ["required", names],
  ["dependentRequired", when((it) => isRecord(it) && Object.values(it).every(Array.isArray))],
  ["type", types],
  ["pattern", pattern],
];
const READERS = new Map([
  ...GROUPS.flatMap(([keywords, reader]) => keywords.split(" ").map((it) => [it, reader] as const)),
  // The numeric keywords need no repair, so they are kept whenever they are valid.
  ...[...KEYWORD_RULES].flatMap(([it, { accepts }]) =>
    /^(min|max|exclusive|multiple)/.test(it) ? [[it, when(accepts)] as const] : [],
  ),
]);
