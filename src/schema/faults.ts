import { type Fields, fieldsOf, isRecord } from "../contract/json.ts";
import { editDistance } from "../contract/text.ts";
import type { JsonSchema } from "../contract/tool.ts";
import { isKeyword, isSchema, KEYWORD_RULES, pointerSegments, schemasUnder, targetOf } from "./subschemas.ts";

type Path = readonly (string | number)[];

export interface SchemaFault {
  readonly path: Path;
  readonly why: string;
  /** An `invalid` schema breaks the standard. The other kinds are valid, but do not say what their author meant. */
  readonly kind: "invalid" | "misspelt" | "mistaken";
}

/** Returns the first fault. A validator skips what it does not understand, so a typo would let any answer through. */
export function schemaFault(schema: JsonSchema): SchemaFault | undefined {
  const [first] = schemaFaults(schema);
  const constrains = "type properties items enum const $ref $dynamicRef allOf anyOf oneOf".split(" ");
  if (first || constrains.some((keyword) => keyword in schema)) return first;
  const why = 'this does not look like a JSON Schema: it has no "type" or "properties" at its top.';
  return { path: [], why, kind: "mistaken" };
}

/** Describes each fault of one kind in a tool's schema. The API requires valid draft 2020-12. */
export function describeFaults(schema: JsonSchema, kind: SchemaFault["kind"]): string[] {
  return schemaFaults(schema).flatMap((fault) =>
    fault.kind === kind ? `At ${fault.path.join(".")}: ${fault.why}` : [],
  );
}

/** Every fault of a schema, and of the schemas that it holds or refers to. */
export function schemaFaults(root: JsonSchema): SchemaFault[] {
  const faults: SchemaFault[] = [];
  const seen = new Set<unknown>();
  const starts: [unknown, Path][] = [[root, []]];
  const visit = (node: unknown, path: Path): void => {
    if (!isSchema(node))
      faults.push({ path, why: `"${path.join(".")}" must be a schema, such as {"type": "string"}.`, kind: "invalid" });
    if (!isRecord(node) || seen.has(node)) return;
    seen.add(node);
    for (const [keyword, value] of Object.entries(node)) {
      const fault = keywordFault(keyword, value);
      if (fault) faults.push({ ...fault, path: [...path, keyword] });
      else for (const [inner, steps] of schemasUnder(keyword, value)) visit(inner, [...path, ...steps]);
    }
    faults.push(...contradictionsIn(node, path));
    const target = targetOf(node.$ref, root);
    if (isRecord(target)) starts.push([target, pointerSegments(node.$ref)]);
  };
  for (const [node, path] of starts) visit(node, path);
  return faults;
}

function keywordFault(keyword: string, value: unknown): Omit<SchemaFault, "path"> | undefined {
  const meant = intendedKeyword(keyword, value);
  if (meant) {
    const why = `"${keyword}" is not a keyword. Did you mean "${meant}"? Start a keyword of your own with "x-".`;
    return { why, kind: "misspelt" };
  }
  const format = keyword === "format" && typeof value === "string" && intendedFormat(value);
  if (format) return { why: `"${value}" is not a format. Did you mean "${format}"?`, kind: "misspelt" };
  const rule = KEYWORD_RULES.get(keyword);
  if (rule && !rule.accepts(value)) {
    const why = `"${keyword}" must be ${rule.expected}, not ${JSON.stringify(value).slice(0, 60)}.`;
    return { why, kind: "invalid" };
  }
  if (value === null && !isKeyword(keyword) && !/^(\$|x-)/.test(keyword))
    return {
      why: `"${keyword}" is not a keyword. In YAML's braces, text with a comma needs quotes.`,
      kind: "mistaken",
    };
  return undefined;
}

/** Finds constraints that no answer can satisfy. Each would cost three requests before the run failed. */
function* contradictionsIn(node: Fields, path: Path): Generator<SchemaFault> {
  const { type, enum: values, required, properties, additionalProperties, patternProperties } = node;
  const hasUnquotedValue =
    type === "string" && Array.isArray(values) && values.some((it) => it !== null && typeof it !== "string");
  const mistake = (keyword: string, why: string): SchemaFault => ({ path: [...path, keyword], why, kind: "mistaken" });
  if (hasUnquotedValue) yield mistake("enum", 'the type is "string", so each value of "enum" needs quotes.');
  const rounded = ["enum", "const"].find((keyword) => [node[keyword]].flat().some(isRoundedInteger));
  if (rounded) {
    const why = `"${rounded}" has an integer of 16 or more digits, which would be rounded. Write it as a string.`;
    yield mistake(rounded, why);
  }
  const isClosed = additionalProperties === false && !patternProperties;
  const unlisted =
    isClosed && Array.isArray(required) && required.find((it) => !Object.hasOwn(fieldsOf(properties), it));
  if (!unlisted) return;
  const hasLookalike = Object.keys(fieldsOf(properties)).some(
    (name) => name.normalize() === String(unlisted).normalize(),
  );
  const hint = hasLookalike
    ? " The property's name looks the same, but is in another Unicode form. Copy it from there."
    : "";
  yield mistake("required", `"${unlisted}" is required, but is not among the properties.${hint}`);
}

const isRoundedInteger = (value: unknown): boolean => Number.isInteger(value) && Math.abs(Number(value)) > 2 ** 53;

// JSON Schema allows keywords and formats that it does not define, and a validator skips them. A name is therefore
// reported only when it is so close to a standard one that its author must have meant that.

const FORMATS = "date-time date time duration email hostname ipv4 ipv6 uri uri-reference uri-template uuid regex".split(
  " ",
);

/** Names that other validation libraries use, and that a schema's author may type from habit. */
const SYNONYMS = new Map([
  ["min", "minimum"],
  ["max", "maximum"],
  ["minlen", "minLength"],
  ["maxlen", "maxLength"],
  ["regex", "pattern"],
  ["unique", "uniqueItems"],
]);

/** Ordinary words that are one typo away from a keyword, and that schemas use for notes of their own. */
const ORDINARY_WORDS = new Set(["cost", "formal", "definition", "when", "note"]);

/** A word of this length is hardly ever one typo away from a keyword by chance. */
const LONG_WORD = 6;

/** The keyword that a schema's author meant by an unknown `name`, or undefined if it may be an extension. */
function intendedKeyword(name: string, value: unknown): string | undefined {
  if (isKeyword(name) || name.startsWith("x-") || name.length > 40 || ORDINARY_WORDS.has(name)) return undefined;
  const typed = fold(name);
  const candidates = [...KEYWORD_RULES].flatMap(([keyword, { accepts }]) => {
    const folded = fold(keyword);
    if (folded === typed) return { keyword, typos: 0 };
    // An extension often adds a word to a keyword, as `requiredIf` does.
    if (name.startsWith(keyword) && /^[A-Z_-]/.test(name.slice(keyword.length))) return [];
    if (Math.abs(typed.length - folded.length) > 2 && !SYNONYMS.has(typed)) return [];
    const isVariant = SYNONYMS.get(typed) === keyword || singular(typed) === singular(folded);
    const typos = isVariant ? 1 : editDistance(typed, folded);
    // If the value is of the kind that the keyword takes, that is further evidence, so one more typo is allowed.
    const allowed = Number(folded.length >= LONG_WORD && !SYNONYMS.has(typed)) + Number(accepts(value));
    return typos <= allowed && typed.length > 2 ? { keyword, typos } : [];
  });
  return candidates.sort((a, b) => a.typos - b.typos)[0]?.keyword;
}

/** The format that a schema's author meant by an unknown one, such as `datetime`. */
function intendedFormat(name: string): string | undefined {
  if (FORMATS.includes(name)) return undefined;
  const letters = (word: string): string => [...fold(word)].sort().join("");
  return FORMATS.find((format) => letters(format) === letters(name));
}

const fold = (name: string): string => name.toLowerCase().replace(/[\s_$-]/g, "");

const singular = (word: string): string => word.replace(/ies$/, "y").replace(/s$/, "");
