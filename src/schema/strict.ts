import { isRecord } from "../contract/json.ts";
import type { JsonSchema } from "../contract/tool.ts";
import { propertiesOf, subschemasOf, targetOf } from "./subschemas.ts";

/** Per request, summed over the output format and every strict tool. */
export const STRICT_LIMITS = { tools: 20, optional: 24, unions: 16 } as const;

const ACCEPTED = new Set([
  ...["$schema", "$id", "$ref", "$defs", "$comment", "definitions", "title", "description", "default", "examples"],
  ...["type", "enum", "const", "anyOf", "allOf", "format", "pattern", "items", "minItems", "properties", "required"],
  ...["additionalProperties", "deprecated", "readOnly", "writeOnly"],
]);

/** What keeps the API from taking a schema with `strict: true`. */
export function strictFaults(schema: JsonSchema): string[] {
  const faults = subschemasOf(schema).flatMap((node) => {
    const isObject = [node.type].flat().includes("object") || node.properties !== undefined;
    const found = {
      "an object without additionalProperties: false": isObject && node.additionalProperties !== false,
      "minItems above 1": Number(node.minItems) > 1,
      "anyOf beside type or properties": node.anyOf && (node.type || node.properties),
      "an object or list in an enum": Array.isArray(node.enum) && node.enum.some((it) => it && typeof it === "object"),
      "an external $ref": typeof node.$ref === "string" && !node.$ref.startsWith("#"),
      recursion: leadsBack(node, schema),
    };
    const keywords = Object.keys(node).filter((keyword) => !ACCEPTED.has(keyword));
    return [...keywords, ...Object.entries(found).flatMap(([fault, isFound]) => (isFound ? fault : []))];
  });
  return [...new Set(faults)];
}

/** The API's limit, summed over a request's strict schemas, that these would pass. */
export function strictExcess(schemas: readonly JsonSchema[]): string | undefined {
  const parameters = schemas.flatMap(subschemasOf).flatMap((node) =>
    Object.entries(propertiesOf(node)).map(([name, property]) => ({
      isOptional: !(Array.isArray(node.required) && node.required.includes(name)),
      isUnion: isRecord(property) && (property.anyOf !== undefined || [property.type].flat().length > 1),
    })),
  );
  const counts: [number, number, string][] = [
    [schemas.length, STRICT_LIMITS.tools, "strict tools"],
    [
      parameters.filter(({ isOptional }) => isOptional).length,
      STRICT_LIMITS.optional,
      "optional parameters in strict tools",
    ],
    [
      parameters.filter(({ isUnion }) => isUnion).length,
      STRICT_LIMITS.unions,
      "union-typed parameters in strict tools",
    ],
  ];
  const over = counts.find(([count, most]) => count > most);
  return over && `${over[0]} ${over[2]}, where the API takes ${over[1]}`;
}

function leadsBack(start: JsonSchema, root: JsonSchema): boolean {
  const reached = new Set(subschemasOf(targetOf(start.$ref, root)));
  for (const node of reached) for (const inner of subschemasOf(targetOf(node.$ref, root))) reached.add(inner);
  return reached.has(start);
}
