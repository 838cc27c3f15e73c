import { fieldsOf, listOf } from "../contract/json.ts";
import type { JsonSchema } from "../contract/tool.ts";
import { propertiesOf, reachableSchemas, subschemasOf, targetOf } from "./subschemas.ts";

/** Per request, summed over the output format and every strict tool. */
const STRICT_LIMITS = { tools: 20, optional: 24, unions: 16 } as const;

const ACCEPTED = new Set([
  ...["$schema", "$id", "$ref", "$defs", "$comment", "definitions", "title", "description", "default", "examples"],
  ...["type", "enum", "const", "anyOf", "allOf", "format", "pattern", "items", "minItems", "properties", "required"],
  ...["additionalProperties", "deprecated", "readOnly", "writeOnly"],
]);

/** Lists the parts of a schema that the API refuses with `strict: true`, apart from those that `withStrictEnums` mends. */
export function strictFaults(schema: JsonSchema): string[] {
  const faults = subschemasOf(schema).flatMap((node) => [
    ...Object.keys(node).filter((keyword) => !ACCEPTED.has(keyword)),
    isOpenObject(node) && "an object without additionalProperties: false",
    ...refusedForms(node),
    typeof node.$ref === "string" && !node.$ref.startsWith("#") && "an external $ref",
    leadsBack(node, schema) && "recursion",
  ]);
  return [...new Set(faults.filter((fault) => fault !== false))];
}

export const isOpenObject = ({ type, properties, additionalProperties }: JsonSchema): boolean =>
  ([type].flat().includes("object") || properties !== undefined) && additionalProperties !== false;

/** Lists the ways in which one schema uses accepted keywords in a form that strict mode refuses. */
export function refusedForms(node: JsonSchema): string[] {
  return [
    Number(node.minItems) > 1 && "minItems above 1",
    Boolean(node.anyOf && (node.type || node.properties)) && "anyOf beside type or properties",
    listOf(node.enum).some((value) => value instanceof Object) && "an object or list in an enum",
  ].filter((form) => form !== false);
}

/**
 * The API refuses an `enum` beside a list of types, and a null in the `enum` of another type. For such a schema, this
 * returns the branches of an `anyOf` that means the same: one for each type, with the values of that type.
 */
export function enumBranches({ type, enum: values }: JsonSchema): JsonSchema[] | undefined {
  if (!Array.isArray(values) || type === undefined) return undefined;
  if (!Array.isArray(type) && (type === "null" || !values.includes(null))) return undefined;
  return [type].flat().flatMap((type) => {
    const own = values.filter((it) =>
      type === "integer" ? Number.isInteger(it) : type === (it === null ? "null" : typeof it),
    );
    return own.length === 0 ? [] : { type, ...(type !== "null" && { enum: own }) };
  });
}

/** Returns a copy of a tool's schema in which each `enum` has a form that the API takes with `strict: true`. */
export function withStrictEnums<Schema extends JsonSchema>(schema: Schema): Schema {
  const copy = structuredClone(schema);
  for (const node of subschemasOf(copy)) {
    const anyOf = node.anyOf ? undefined : enumBranches(node);
    if (!anyOf?.length) continue;
    // Only annotations may stand beside an `anyOf`. The tool's input is still validated against the original.
    for (const keyword of ["type", "enum", "format", "pattern"]) delete node[keyword];
    node.anyOf = anyOf;
  }
  return copy;
}

/** Describes the first of the API's limits that these strict tools pass together, if they pass one. */
export function strictExcess(schemas: readonly JsonSchema[]): string | undefined {
  const [over] = limitsPassed(schemas.length, schemas.flatMap(subschemasOf), "strict tools");
  return over && `${over.count} ${over.what}, where the API takes ${over.limit}`;
}

/** Counts what the API limits in one request. `nodes` are all the strict schemas, and `where` names them in words. */
export function limitsPassed(
  tools: number,
  nodes: readonly JsonSchema[],
  where: string,
): { count: number; limit: number; what: string }[] {
  let [optional, unions] = [0, 0];
  for (const node of nodes) {
    const required = new Set(listOf(node.required));
    for (const [name, property] of Object.entries(propertiesOf(node))) {
      if (!required.has(name)) optional++;
      if (fieldsOf(property).anyOf || listOf(fieldsOf(property).type).length > 1) unions++;
    }
  }
  return [
    { count: tools, limit: STRICT_LIMITS.tools, what: "strict tools" },
    { count: optional, limit: STRICT_LIMITS.optional, what: `optional parameters in ${where}` },
    { count: unions, limit: STRICT_LIMITS.unions, what: `union-typed parameters in ${where}` },
  ].filter(({ count, limit }) => count > limit);
}

/** Whether following the references from `node` leads back to it. */
const leadsBack = (node: JsonSchema, root: JsonSchema): boolean =>
  reachableSchemas(fieldsOf(targetOf(node.$ref, root)), root).includes(node);
