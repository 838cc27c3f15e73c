import { isRecord } from "../contract/json.ts";
import { JSON_TYPES } from "./subschemas.ts";

/** What the value of a keyword has to be. */
export interface KeywordRule {
  /** The requirement in words, to follow "must be". */
  readonly expected: string;
  readonly accepts: (value: unknown) => boolean;
}

export const isSchema = (value: unknown): boolean => isRecord(value) || typeof value === "boolean";
const isText = (value: unknown): boolean => typeof value === "string";
const isNames = (value: unknown): boolean => Array.isArray(value) && value.every(isText);
const isList = (value: unknown): boolean => Array.isArray(value) && value.length > 0;

const GROUPS: readonly (readonly [keywords: string, expected: string, accepts: KeywordRule["accepts"]])[] = [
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
  ["properties patternProperties dependentSchemas $defs definitions", "an object of schemas", isRecord],
  ["dependencies", "an object of schemas or lists of property names", isRecord],
  [
    "dependentRequired",
    "an object of lists of property names",
    (value) => isRecord(value) && Object.values(value).every(isNames),
  ],
  ["allOf anyOf oneOf prefixItems", "a list of schemas", isList],
  [
    "additionalProperties additionalItems unevaluatedProperties unevaluatedItems propertyNames contains not if then else",
    "a schema",
    isSchema,
  ],
  ["items", "a schema", (value) => isSchema(value) || isList(value)],
  ["const default", "a value", () => true],
];

export const KEYWORD_RULES: ReadonlyMap<string, KeywordRule> = new Map(
  GROUPS.flatMap(([keywords, expected, accepts]) =>
    keywords.split(" ").map((keyword) => [keyword, { expected, accepts }] as const),
  ),
);

/** The other keywords of the standard and of OpenAPI. Nothing checks their values. */
const OTHER_KEYWORDS = new Set([
  ...["$schema", "$id", "id", "$comment", "$vocabulary", "$recursiveAnchor", "examples", "example", "deprecated"],
  ...["readOnly", "writeOnly", "nullable", "contentEncoding", "contentMediaType", "contentSchema"],
]);

export const isKeyword = (name: string): boolean => KEYWORD_RULES.has(name) || OTHER_KEYWORDS.has(name);
