import { dereference, type Schema } from "@cfworker/json-schema";
import { fieldsOf, isRecord, listOf } from "../contract/json.ts";
import type { JsonSchema } from "../contract/tool.ts";
import { isKeyword, pointerSegments } from "./subschemas.ts";

/** Every schema of a document by its absolute address, as the validator looks references up. */
export type Lookup = Record<string, Schema | boolean>;

/**
 * Resolves the references among `nodes`, which are the schemas of `root`, and changes them in place to forms that the
 * validator follows. Throws if a reference cannot be followed, so that no part of a schema is skipped in silence.
 */
export function resolveReferences(root: JsonSchema, nodes: readonly JsonSchema[]): Lookup {
  dropUnusedExtensions(nodes);
  const standIns = new Map(nodes.filter((node) => "$dynamicRef" in node).map((node) => [node, addStandIn(node)]));
  for (const node of nodes) addPlainAnchor(node);
  const lookup = dereference(root);
  for (const node of [...nodes, ...standIns.values()]) {
    if ("$ref" in node && targetIn(lookup, node) === undefined)
      throw new Error(`its $ref ${node.$ref} leads nowhere. A reference must point into the same file`);
    if ("$recursiveRef" in node && node.$recursiveRef !== "#") throw new Error('its $recursiveRef is not "#"');
  }
  for (const [node, standIn] of standIns) {
    const address = dynamicAddress(standIn, root, nodes, lookup);
    node.allOf = listOf(node.allOf).with(-1, { $ref: address });
  }
  refuseLoops(nodes, lookup);
  return lookup;
}

const addressOf = (node: JsonSchema): string => String(node.__absolute_ref__ ?? node.$ref);

const targetIn = (lookup: Lookup, node: JsonSchema): unknown => lookup[addressOf(node)];

/** The library searches every unknown keyword for schemas, and would take the `id` of an example for an address. */
function dropUnusedExtensions(nodes: readonly JsonSchema[]): void {
  const used = new Set(nodes.flatMap(({ $ref, $dynamicRef }) => [$ref, $dynamicRef].flatMap(pointerSegments)));
  for (const node of nodes) {
    for (const name of Object.keys(node))
      if (!used.has(name) && (!isKeyword(name) || name === "example")) delete node[name];
  }
}

/** The library ignores `$dynamicRef`, so a plain `$ref` at the end of `allOf` stands in for it. */
function addStandIn(node: JsonSchema): JsonSchema {
  const standIn = { $ref: node.$dynamicRef };
  node.allOf = [...listOf(node.allOf), standIn];
  return standIn;
}

/** A `$dynamicAnchor` is also a plain anchor. If the schema has one already, a definition carries the second name. */
function addPlainAnchor(node: JsonSchema): void {
  const { $anchor, $dynamicAnchor } = node;
  if ($dynamicAnchor === undefined || $dynamicAnchor === $anchor) return;
  node.$anchor = $dynamicAnchor;
  if ($anchor !== undefined)
    node.$defs = { ...fieldsOf(node.$defs), [`#${$anchor}`]: { $anchor, $ref: `#${$dynamicAnchor}` } };
}

/**
 * A `$dynamicRef` goes to the outermost schema resource in use that has its anchor. That is known before any value is
 * checked if only one resource has the anchor, or if the root has it, because the root is always the outermost.
 */
function dynamicAddress(standIn: JsonSchema, root: JsonSchema, nodes: readonly JsonSchema[], lookup: Lookup): string {
  const name = String(standIn.$ref).split("#")[1];
  const hasAnchor = (node: unknown): boolean => name !== undefined && fieldsOf(node).$dynamicAnchor === name;
  if (!hasAnchor(targetIn(lookup, standIn)) || nodes.filter(hasAnchor).length === 1) return addressOf(standIn);
  const inRoot = new URL(`#${name}`, String(root.__absolute_uri__)).href;
  if (hasAnchor(lookup[inRoot])) return inRoot;
  throw new Error(
    `its $dynamicRef ${standIn.$ref} could mean several schemas, depending on the path to it. Use a $ref to the one that is meant`,
  );
}

/** A schema that applies itself to the same value, and not to a part of it, would be checked for ever. */
function refuseLoops(nodes: readonly JsonSchema[], lookup: Lookup): void {
  const states = new Map<JsonSchema, "open" | "done">();
  const visit = (node: JsonSchema): void => {
    if (states.get(node) === "open") throw new Error("its references lead in a circle, so a check would never end");
    if (states.has(node)) return;
    states.set(node, "open");
    const { allOf, anyOf, oneOf, not, dependentSchemas } = node;
    const conditional = "if" in node ? [node.if, node.then, node.else] : [];
    const dependent = Object.values(fieldsOf(dependentSchemas));
    const applied = [targetIn(lookup, node), allOf, anyOf, oneOf, not, conditional, dependent];
    for (const inner of applied.flat()) if (isRecord(inner)) visit(inner);
    states.set(node, "done");
  };
  for (const node of nodes) visit(node);
}
