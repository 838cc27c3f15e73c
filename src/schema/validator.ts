import { type Context, createContext, Script } from "node:vm";
import { type OutputUnit, type SchemaDraft, validate } from "@cfworker/json-schema";
import { messageOf } from "../contract/errors.ts";
import { isDeeperThan, isRecord, MAX_FILE_DEPTH } from "../contract/json.ts";
import { keepFirst } from "../contract/text.ts";
import type { JsonSchema } from "../contract/tool.ts";
import { resolveReferences } from "./references.ts";
import { pointerSegments, reachableSchemas, splitDependencies } from "./subschemas.ts";

/** Lists what is wrong with a value, with each fault's place first. The list is empty when the value is valid. */
export type Validate = (value: unknown) => string[];

const MAX_FAULTS = 8;
/** A pattern that backtracks, or unions within unions, can take exponential time on a short value. */
const MAX_CHECK_MS = 5000;
const MAX_LISTING_MS = 500;
/** Without these, a check takes time in proportion to the sizes of the schema and the value. */
const SLOW_KEYWORDS = ["pattern", "patternProperties", "format", "uniqueItems", "$ref", "$dynamicRef", "$recursiveRef"];
const KNOWN_DIALECT = /json-schema\.org\/(draft-0[4-7]|draft\/20(19-09|20-12)|schema)|spec\.openapis\.org/;
const ANCESTORS = /^(\$ref|allOf|anyOf|if|items|properties|(prefix|additional|unevaluated|pattern)(Items|Properties))$/;

/** Throws, saying why, if the schema cannot be used. Load this file with `import()`: most runs need no validator. */
export function validatorFor(schema: JsonSchema): Validate {
  checkSchemaDepth(schema);
  // The library marks the objects that it is given. Parsing also separates the parts that YAML aliases share.
  const copy: JsonSchema = JSON.parse(JSON.stringify(schema));
  const nodes = reachableSchemas(copy);
  const draft = draftOf(copy, nodes);
  for (const node of nodes) {
    checkPatterns(node);
    Object.assign(node, splitDependencies(node));
    delete node.dependencies;
    // Up to draft 7, everything beside a `$ref` is ignored, but the library would still use an id there.
    if (draft !== "2020-12" && "$ref" in node && node !== copy) for (const key of ["$id", "id"]) delete node[key];
  }
  const lookup = resolveReferences(copy, nodes);
  // A time limit starts a thread for each check, which thousands of calls from one program would feel.
  const mayBeSlow = nodes.some((node) => SLOW_KEYWORDS.some((keyword) => keyword in node));
  const limited = mayBeSlow ? withTimeLimit : <T>(_: number, work: () => T): T => work();

  return (value) => {
    if (isDeeperThan(value, MAX_FILE_DEPTH)) return [`it is nested more than ${MAX_FILE_DEPTH} levels deep`];
    let errors: OutputUnit[] | undefined;
    try {
      errors = limited(MAX_CHECK_MS, () => validate(value, copy, draft, lookup, true).errors);
      // The first pass stops at the first fault. Listing all of them is optional, and can take far longer.
      if (errors.length > 0)
        errors = withTimeLimit(MAX_LISTING_MS, () => validate(value, copy, draft, lookup, false).errors);
    } catch (error) {
      const isSlow = Reflect.get(Object(error), "code") === "ERR_SCRIPT_EXECUTION_TIMEOUT";
      const why = isSlow ? `within ${MAX_CHECK_MS / 1000} seconds` : `(${messageOf(error)})`;
      if (!errors) return [`it could not be checked ${why}`];
    }
    return keepFirst([...new Set(leavesOf(errors).map(describe))], MAX_FAULTS);
  };
}

export function checkSchemaDepth(schema: unknown): void {
  if (isDeeperThan(schema, MAX_FILE_DEPTH)) throw new Error(`its nesting passes the limit of ${MAX_FILE_DEPTH} levels`);
}

/** Draft 4 differs from 7 in its exclusive bounds, which are true or false. Throws for a dialect of any other rules. */
function draftOf(root: JsonSchema, nodes: readonly JsonSchema[]): SchemaDraft {
  const isEarly = ({ $schema }: JsonSchema): boolean => /draft-0[4-7]/.test(String($schema));
  for (const node of nodes.filter(({ $schema }) => $schema !== undefined)) {
    if (!KNOWN_DIALECT.test(String(node.$schema)))
      throw new Error(`its $schema ${node.$schema} is not one of drafts 4 to 2020-12. Name one of those, or remove it`);
    if (isEarly(node) !== isEarly(root) && reachableSchemas(node).some((inner) => "$ref" in inner))
      throw new Error("it mixes drafts that read $ref differently. Keep only the $schema at its top");
  }
  if (nodes.some((it) => [it.exclusiveMinimum, it.exclusiveMaximum].some((bound) => typeof bound === "boolean")))
    return "4";
  return isEarly(root) ? "7" : "2020-12";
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

/**
 * Keeps the innermost errors. The library also reports their ancestors, and calls an invalid property an additional
 * one.
 */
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
  const place = pointerSegments(instanceLocation).join(".");
  const fault = (keyword === "false" ? "is not allowed here" : error)
    .replace(/^Instance type "(\w+)" is invalid\. Expected (.*)\.$/, "expected $2, got $1")
    .replace(/^Instance does not have required property (.*)\.$/s, "$1 is missing")
    .replace(/^Instance /, "")
    .replace(/\.$/, "");
  const choice =
    keyword !== "false" && /\/(anyOf|oneOf)\/\d/.test(keywordLocation) ? " (in one of the allowed forms)" : "";
  return `${place && `${place}: `}${fault}${choice}`;
}

let runner: { script: Script; context: Context } | undefined;

/**
 * Runs synchronous work, and throws `ERR_SCRIPT_EXECUTION_TIMEOUT` if it takes longer than `ms`. A timer could not do
 * this, because it cannot interrupt a regular expression that backtracks.
 */
function withTimeLimit<T>(ms: number, work: () => T): T {
  runner ??= { script: new Script("work()"), context: createContext() };
  runner.context.work = work;
  return runner.script.runInContext(runner.context, { timeout: ms });
}
