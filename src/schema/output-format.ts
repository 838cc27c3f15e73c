import { fieldsOf, isRecord } from "../contract/json.ts";
import type { JsonSchema } from "../contract/tool.ts";
import { enumBranches, limitsPassed } from "./strict.ts";
import { subschemasOf, targetOf } from "./subschemas.ts";

/** References are inlined, which can make a short schema enormous, so the work is limited. */
const MAX_NODES = 5000;
const MAX_MERGES = 4 * MAX_NODES;
const MAX_DEPTH = 100;

const FORMATS = new Set("date-time time date duration email hostname uri ipv4 ipv6 uuid".split(" "));
const UNSUPPORTED_PATTERN = /\\[1-9bBkpP]|\(\?[^:]|\{(\d+,)?\d{3,}/;
const NOT_WORTH_A_HINT = /^(\$.*|definitions|id|x-.*)$/;

class Inexpressible extends Error {}

/**
 * Converts a schema to the nearest one that `output_config.format` accepts, and moves refused constraints into the
 * descriptions. Returns undefined if the result would rule out a right answer, as with recursion or free keys.
 */
export function apiSchemaOf(schema: JsonSchema, strictTools: readonly JsonSchema[] = []): JsonSchema | undefined {
  const counts = { nodes: 0, merges: 0 };
  try {
    const converted = [schema, ...strictTools].map((root) => toApiSchema(root, { root, counts, ancestors: [] }));
    return limitsPassed(0, converted.flatMap(subschemasOf), "strict schemas").length > 0 ? undefined : converted[0];
  } catch (error) {
    if (error instanceof Inexpressible) return undefined;
    throw error;
  }
}

/** The names that an answer may have at its top level, in the schema's order. Empty unless it is always an object. */
export function answerFields(root: JsonSchema): string[] {
  const seen = new Set<unknown>();
  const required: unknown[] = [];
  const names = (node: unknown): string[] => {
    if (!isRecord(node) || seen.has(node)) return [];
    seen.add(node);
    const parts = [targetOf(node.$ref, root), node.allOf, node.anyOf, node.oneOf, node.then, node.else].flat();
    parts.push(...Object.values(fieldsOf(node.dependentSchemas)));
    required.push(node.required, ...Object.values(fieldsOf(node.dependentRequired)));
    return [...Object.keys(fieldsOf(node.properties)), ...parts.flatMap(names)];
  };
  if (root.type !== undefined && root.type !== "object") return [];
  const listed = names(root);
  return [...new Set([...listed, ...required.flat().filter((name) => typeof name === "string")])];
}

interface Walk {
  readonly root: JsonSchema;
  readonly counts: { nodes: number; merges: number };
  /** The schemas that this one lies within. */
  readonly ancestors: readonly unknown[];
}

function toApiSchema(given: unknown, outer: Walk): JsonSchema {
  if (!isRecord(given) || outer.ancestors.includes(given) || ++outer.counts.nodes > MAX_NODES)
    throw new Inexpressible();
  if (outer.ancestors.length > MAX_DEPTH) throw new Inexpressible();
  const walk = { ...outer, ancestors: [...outer.ancestors, given] };
  const { anyOf, oneOf, ...node } = flatten(given, { ...walk, ancestors: [] });
  const branches = anyOf ?? oneOf;
  if (Array.isArray(branches)) {
    // The API allows no keyword beside `anyOf`, so each branch gets a copy of those keywords.
    const { description, ...shared } = node;
    const converted = branches.map((branch) => toApiSchema({ allOf: [shared, branch] }, walk));
    return { ...(description !== undefined && { description }), anyOf: converted };
  }

  const kept: JsonSchema = {};
  const hints: string[] = [];
  for (const [keyword, value] of Object.entries(node)) {
    if (isAccepted(keyword, value)) kept[keyword] = value;
    else if (!NOT_WORTH_A_HINT.test(keyword) && !["properties", "items"].includes(keyword))
      hints.push(`${keyword}: ${JSON.stringify(value)}`);
  }
  const types = [node.type ?? (node.properties ? "object" : node.items ? "array" : [])].flat();
  if (types.length > 0) kept.type = node.type ?? types[0];
  else if (!("enum" in kept || "const" in kept)) throw new Inexpressible();
  if (types.includes("object")) Object.assign(kept, toApiObject(node, walk));
  if (types.includes("array")) {
    if (node.prefixItems) throw new Inexpressible();
    kept.items = toApiSchema(node.items, walk);
  }
  if (hints.length > 0) kept.description = `${node.description ?? ""} (${hints.join(", ")})`.trim();
  const byType = enumBranches(kept);
  if (!byType) return kept;
  if (byType.length === 0) throw new Inexpressible();
  return { ...(kept.description !== undefined && { description: kept.description }), anyOf: byType };
}

function toApiObject(node: JsonSchema, walk: Walk): JsonSchema {
  const entries = Object.entries(fieldsOf(node.properties));
  const required = Array.isArray(node.required) ? node.required : [];
  const unlisted = required.some((name) => !entries.some(([listed]) => listed === name));
  const hasFreeKeys =
    node.additionalProperties !== false && (entries.length === 0 || isRecord(node.additionalProperties));
  const addsKeys = [node.then, node.else].some((it) => Object.keys(fieldsOf(fieldsOf(it).properties)).length > 0);
  if (unlisted || hasFreeKeys || addsKeys || node.patternProperties || node.dependentSchemas) throw new Inexpressible();
  const properties = entries.map(([name, property]) => [name, toApiSchema(property, walk)]);
  return { properties: Object.fromEntries(properties), additionalProperties: false };
}

/** Merges the targets of `$ref` and `allOf` with the keywords beside them, into one schema. */
function flatten(node: unknown, { root, counts, ancestors }: Walk): JsonSchema {
  if (++counts.merges > MAX_MERGES || ancestors.length > MAX_DEPTH) throw new Inexpressible();
  if (!isRecord(node) || ancestors.includes(node)) throw new Inexpressible();
  // These references, and any within an embedded schema resource, do not lead where `targetOf` would look.
  const isResource = node !== root && /^[^#]/.test(String(node.$id ?? "")) && subschemasOf(node).some((it) => it.$ref);
  if (isResource || "$dynamicRef" in node || "$recursiveRef" in node) throw new Inexpressible();
  const { $ref, allOf, ...own } = node;
  const parts = [...($ref === undefined ? [] : [targetOf($ref, root)]), ...(Array.isArray(allOf) ? allOf : [])];
  return [...parts.map((part) => flatten(part, { root, counts, ancestors: [...ancestors, node] })), own].reduce(merge);
}

function merge(a: JsonSchema, b: JsonSchema): JsonSchema {
  if ((a.anyOf ?? a.oneOf) && (b.anyOf ?? b.oneOf)) throw new Inexpressible();
  const merged = { ...a, ...b };
  if (a.required && b.required) merged.required = [...new Set([a.required, b.required].flat())];
  if (a.items && b.items) merged.items = { allOf: [a.items, b.items] };
  if (a.properties && b.properties) {
    const properties = new Map(Object.entries(fieldsOf(a.properties)));
    for (const [name, it] of Object.entries(fieldsOf(b.properties)))
      properties.set(name, properties.has(name) ? { allOf: [properties.get(name), it] } : it);
    merged.properties = Object.fromEntries(properties);
  }
  return merged;
}

function isAccepted(keyword: string, value: unknown): boolean {
  const isScalar = (it: unknown): boolean => it === null || typeof it !== "object";
  if (keyword === "enum" && Array.isArray(value)) return value.every(isScalar);
  if (keyword === "enum" || keyword === "const") return isScalar(value);
  if (keyword === "format") return FORMATS.has(String(value));
  if (keyword === "pattern") return !UNSUPPORTED_PATTERN.test(String(value));
  if (keyword === "minItems") return value === 0 || value === 1;
  if (keyword === "additionalProperties") return value === false;
  return ["type", "title", "description", "default", "required"].includes(keyword);
}
