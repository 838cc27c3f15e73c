import { type Fields, fieldsOf, isRecord } from "../contract/json.ts";
import type { JsonSchema } from "../contract/tool.ts";
import { JSON_TYPES } from "./subschemas.ts";

type Path = readonly (string | number)[];

export interface SchemaFault {
  readonly path: Path;
  readonly why: string;
  /** It breaks the standard. Other faults are valid JSON Schema that does not say what was meant. */
  readonly isInvalid?: true;
}

const isSchema = (value: unknown): boolean => isRecord(value) || typeof value === "boolean";
const isText = (value: unknown): boolean => typeof value === "string";
const isList = (value: unknown): value is unknown[] => Array.isArray(value) && value.length > 0;

const MAPS = "properties patternProperties dependentSchemas $defs definitions";
const LISTS = "allOf anyOf oneOf prefixItems";
const SINGLES =
  "additionalProperties additionalItems unevaluatedProperties unevaluatedItems propertyNames contains not if then else";

const RULES: readonly (readonly [keywords: string, expected: string, holds: (value: unknown) => boolean])[] = [
  [
    "type",
    `one of ${JSON_TYPES.map((type) => `"${type}"`).join(", ")}`,
    (value) => [value].flat().every((it) => JSON_TYPES.some((type) => type === it)),
  ],
  ["required", "a list of property names", (value) => Array.isArray(value) && value.every(isText)],
  ["enum", "a list of values", isList],
  ["$ref pattern format title description", "a string", isText],
  ["minimum maximum exclusiveMinimum exclusiveMaximum multipleOf", "a number", Number.isFinite],
  ["minLength maxLength minItems maxItems minProperties maxProperties", "a whole number", Number.isInteger],
  ["uniqueItems", "true or false", (value) => typeof value === "boolean"],
  [MAPS, "an object of schemas", isRecord],
  [LISTS, "a list of schemas", isList],
  [`${SINGLES} items`, "a schema", (value) => isSchema(value) || isList(value)],
];
const rules = new Map(RULES.flatMap((rule) => rule[0].split(" ").map((keyword) => [keyword, rule] as const)));
const spellings = new Map([...rules.keys()].map((keyword) => [keyword.toLowerCase(), keyword]));

/** A validator passes over what it does not understand, so a slip here would let any answer through. */
export function schemaFault(schema: JsonSchema): SchemaFault | undefined {
  const [first] = faultsIn(schema, []);
  const constrains = "type properties items enum const $ref allOf anyOf oneOf".split(" ").some((it) => it in schema);
  if (first || constrains) return first;
  return { path: [], why: 'this does not look like a JSON Schema: it has no "type" or "properties" at its top.' };
}

/** Where a tool's schema is not draft 2020-12, which the API demands. */
export function invalidParts(schema: JsonSchema): string[] {
  return [...faultsIn(schema, [])].flatMap(({ path, why, isInvalid }) =>
    isInvalid ? `At ${path.join(".")}: ${why}` : [],
  );
}

function* faultsIn(node: unknown, path: Path): Generator<SchemaFault> {
  if (!isSchema(node))
    yield { path, why: `"${path.join(".")}" must be a schema, such as {"type": "string"}.`, isInvalid: true };
  if (!isRecord(node)) return;
  for (const [keyword, value] of Object.entries(node)) {
    const here = [...path, keyword];
    const meant = spellings.get(keyword.trim().toLowerCase().replace(/[_-]/g, ""));
    const [keywords = "", expected, holds] = rules.get(keyword) ?? [];
    if (meant && meant !== keyword) yield { path: here, why: `"${keyword}" is spelt "${meant}".` };
    else if (holds && !holds(value))
      yield {
        path: here,
        why: `"${keyword}" must be ${expected}, not ${JSON.stringify(value).slice(0, 60)}.`,
        isInvalid: true,
      };
    else if (
      value === null &&
      !/^(default|const|examples?|deprecated|nullable|(read|write)Only|\$.*|x-.*)$/.test(keyword)
    )
      yield { path: here, why: `"${keyword}" is no keyword. In YAML's braces, text with a comma needs quotes.` };
    else if (keywords === MAPS || (Array.isArray(value) && (keywords === LISTS || keyword === "items"))) {
      for (const [name, inner] of Object.entries(Array.isArray(value) ? value : fieldsOf(value)))
        yield* faultsIn(inner, [...here, name]);
    } else if (keywords.startsWith(SINGLES)) yield* faultsIn(value, here);
  }
  yield* contradictionsIn(node, path);
}

/** No answer could satisfy these, and each would be paid for three times. */
function* contradictionsIn(node: Fields, path: Path): Generator<SchemaFault> {
  const { type, enum: values, required, properties, additionalProperties, patternProperties } = node;
  const stray = type === "string" && Array.isArray(values) && values.some((it) => it !== null && !isText(it));
  if (stray) yield { path: [...path, "enum"], why: 'the type is "string", so each value of "enum" needs quotes.' };
  const isClosed = additionalProperties === false && !patternProperties;
  const unlisted =
    isClosed && Array.isArray(required) && required.find((it) => !Object.hasOwn(fieldsOf(properties), it));
  if (unlisted)
    yield { path: [...path, "required"], why: `"${unlisted}" is required, but is not among the properties.` };
}
