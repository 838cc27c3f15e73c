import { dereference, type OutputUnit, type SchemaDraft, validate } from "@cfworker/json-schema";
import { messageOf } from "../contract/errors.ts";
import { isRecord } from "../contract/json.ts";
import type { JsonSchema } from "../contract/tool.ts";
import { subschemasOf } from "./subschemas.ts";

/** What is wrong with a value, one fault a line, each opening with its place. Empty when it is valid. */
export type Validate = (value: unknown) => string[];

const MOST_FAULTS = 8;
const ANCESTORS = /^(\$ref|allOf|anyOf|if|items|properties|(prefix|additional|unevaluated|pattern)(Items|Properties))$/;

/** Throws, saying why, if the schema cannot be used. Load this file with `import()`: most runs need no validator. */
export function validatorFor(schema: JsonSchema): Validate {
  // The library marks the objects that it is given.
  const copy = structuredClone(schema);
  const nodes = subschemasOf(copy);
  for (const node of nodes) checkPatterns(node);
  const lookup = dereference(copy);
  for (const { $ref, __absolute_ref__: address } of nodes) {
    if (typeof address === "string" && !(address in lookup)) throw new Error(`its $ref ${$ref} leads nowhere`);
  }
  const draft = draftOf(schema, nodes);
  return (value) => {
    try {
      const faults = [...new Set(leavesOf(validate(value, copy, draft, lookup, false).errors).map(describe))];
      const more = faults.length - MOST_FAULTS;
      return more > 0 ? [...faults.slice(0, MOST_FAULTS), `and ${more} more`] : faults;
    } catch (error) {
      return [`it could not be checked (${messageOf(error)})`];
    }
  };
}

/** Draft 4 differs from 7 in its exclusive bounds, which are true or false. */
function draftOf({ $schema }: JsonSchema, nodes: readonly JsonSchema[]): SchemaDraft {
  if (nodes.some((it) => [it.exclusiveMinimum, it.exclusiveMaximum].some((bound) => typeof bound === "boolean")))
    return "4";
  return /draft-0[467]/.test(String($schema)) ? "7" : "2020-12";
}

function checkPatterns(node: JsonSchema): void {
  if (typeof node.pattern === "string") node.pattern = unicodePattern(node.pattern);
  if (!isRecord(node.patternProperties)) return;
  const entries = Object.entries(node.patternProperties);
  node.patternProperties = Object.fromEntries(entries.map(([pattern, inner]) => [unicodePattern(pattern), inner]));
}

/** The library compiles with the `u` flag, which refuses the needless escapes, such as `\_`, that other dialects take. */
export function unicodePattern(pattern: string): string {
  const spelt = pattern.replace(/\\(.)/gs, (whole, character: string) =>
    /[ !"#%&',\-:;<=>@_`~]/.test(character) ? `\\x${character.charCodeAt(0).toString(16)}` : whole,
  );
  // A hyphen after a class such as `\w` is no range.
  const usable = spelt.replace(/\\[wdsWDS]-|\\./gs, (whole) =>
    whole.length === 3 ? `${whole.slice(0, 2)}\\x2d` : whole,
  );
  try {
    new RegExp(usable, "u");
    return usable;
  } catch {
    throw new Error(`its pattern ${pattern} is not a JavaScript regular expression`);
  }
}

/** The library also reports every ancestor of a fault, and calls a known property that is invalid an additional one. */
function leavesOf(errors: readonly OutputUnit[]): OutputUnit[] {
  const leaves = errors.filter(({ keyword }) => !ANCESTORS.test(keyword));
  const explained = new Set<string>();
  for (const { keyword, instanceLocation } of leaves) {
    if (keyword === "false") continue;
    const segments = instanceLocation.split("/");
    for (const index of segments.keys()) explained.add(segments.slice(0, index + 1).join("/"));
  }
  const kept = leaves.filter(
    ({ keyword, instanceLocation }) => keyword !== "false" || !explained.has(instanceLocation),
  );
  return kept.length > 0 ? kept : errors.slice(0, 1);
}

function describe({ instanceLocation, keyword, keywordLocation, error }: OutputUnit): string {
  const place = instanceLocation
    .split("/")
    .slice(1)
    .map((segment) => decodeURIComponent(segment).replaceAll("~1", "/").replaceAll("~0", "~"))
    .join(".");
  const fault = (keyword === "false" ? "is not allowed here" : error)
    .replace(/^Instance type "(\w+)" is invalid\. Expected (.*)\.$/, "expected $2, got $1")
    .replace(/^Instance does not have required property (.*)\.$/s, "$1 is missing")
    .replace(/^Instance /, "")
    .replace(/\.$/, "");
  const choice =
    keyword !== "false" && /\/(anyOf|oneOf)\/\d/.test(keywordLocation) ? " (in one of the allowed forms)" : "";
  return `${place && `${place}: `}${fault}${choice}`;
}
