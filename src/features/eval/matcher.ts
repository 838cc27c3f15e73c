import { posix } from "node:path";
import * as z from "zod";
import { messageOf } from "../../contract/errors.ts";
import { fieldsOf, isRecord, partOf } from "../../contract/json.ts";

const pattern = z.string().superRefine((text, context) => {
  try {
    new RegExp(text);
  } catch (error) {
    context.addIssue({ code: "custom", message: `${messageOf(error)}.` });
  }
});

/** The tests that hold no further matcher. */
const plainTests = z.strictObject({
  equals: z.unknown().optional(),
  present: z.boolean().optional(),
  contains: z.string().optional(),
  matches: pattern.optional(),
  min: z.number().optional(),
  max: z.number().optional(),
  path: z.string().optional(),
  covers: z.array(z.string()).optional(),
  within: z.array(z.string()).optional(),
});

/** A test of one argument. Every field that is given has to hold. */
export interface Matcher extends z.output<typeof plainTests> {
  /** `equals` with each of its scalars as the text that was typed. */
  raw?: unknown;
  includes?: Matcher[];
  fields?: Record<string, Matcher>;
  any_of?: Matcher[];
  not?: Matcher;
}

const nested: z.ZodType<Matcher> = z.lazy(() => matcherSchema);

/** Any value other than an object is short for `{equals: value}`. */
export const matcherSchema: z.ZodType<Matcher> = z.preprocess(
  (given) => (isRecord(given) ? given : { equals: given }),
  plainTests.extend({
    includes: z.array(nested).optional(),
    fields: z.record(z.string(), nested).optional(),
    any_of: z.array(nested).optional(),
    not: nested.optional(),
  }),
);

/** Gives each matcher its value as it was typed, because YAML turns `02134` and `1.10` into 2134 and 1.1. */
export function attachRaw(matchers: Record<string, Matcher> | Matcher[], typed: unknown): void {
  for (const [key, matcher] of Object.entries(matchers)) {
    const raw = partOf(typed, key);
    if (matcher.equals !== undefined) matcher.raw = isRecord(raw) ? raw.equals : raw;
    if (matcher.not) attachRaw({ not: matcher.not }, raw);
    for (const group of ["includes", "fields", "any_of"] as const) attachRaw(matcher[group] ?? [], partOf(raw, group));
  }
}

/** `value` is undefined when the argument was left out. Relative paths start at `root`. */
export function matches(matcher: Matcher, value: unknown, root: string): boolean {
  const { equals, present, contains, min, max, path, covers, within, includes, fields, any_of, not } = matcher;
  const text = typeof value === "string" ? value.normalize() : undefined;
  const list = Array.isArray(value) ? value : undefined;
  const stated = list?.map((item) => resourceOf(String(item), root));
  const own = (names: string[]): string[] => names.map((name) => resourceOf(name, root));
  return [
    equals === undefined || isEqual(equals, matcher.raw, value),
    present === undefined || present === (value !== undefined && value !== null),
    contains === undefined || text?.toLowerCase().includes(contains.normalize().toLowerCase()),
    matcher.matches === undefined || (text !== undefined && new RegExp(matcher.matches.normalize()).test(text)),
    min === undefined || (typeof value === "number" && value >= min),
    max === undefined || (typeof value === "number" && value <= max),
    path === undefined || (text !== undefined && posix.resolve(root, text) === posix.resolve(root, path.normalize())),
    !covers || (stated && allLieWithin(own(covers), stated)),
    !within || (stated && allLieWithin(stated, own(within))),
    !includes || (list && includes.every((inner) => list.some((item) => matches(inner, item, root)))),
    !fields || (isRecord(value) && mismatchIn(fields, value, root) === undefined),
    !any_of || any_of.some((option) => matches(option, value, root)),
    !not || !matches(not, value, root),
  ].every(Boolean);
}

/** Finds the first argument that fails its matcher. */
export function mismatchIn(
  matchers: Record<string, Matcher>,
  input: unknown,
  root: string,
): { name: string; value: unknown } | undefined {
  const values = new Map(Object.entries(fieldsOf(input)));
  const [name] = Object.entries(matchers).find(([key, matcher]) => !matches(matcher, values.get(key), root)) ?? [];
  return name === undefined ? undefined : { name, value: values.get(name) };
}

/** A string is compared with the text that was typed, because YAML reads an unquoted `12345` or `true` as no string. */
function isEqual(expected: unknown, raw: unknown, value: unknown): boolean {
  if (typeof expected !== "object" && typeof value === "string")
    return String(raw ?? expected).normalize() === value.normalize();
  if (!(Array.isArray(expected) && Array.isArray(value)) && !(isRecord(expected) && isRecord(value)))
    return expected === value;
  const parts = Object.entries(expected);
  return (
    parts.length === Object.keys(value).length &&
    parts.every(([key, part]) => isEqual(part, partOf(raw, key), partOf(value, key)))
  );
}

/** Reads a name as a footprint does: a key such as `host:web-3` stays as it is, and a glob becomes its base folder. */
function resourceOf(name: string, root: string): string {
  if (/^(?!file:)[a-z][\w-]*:/i.test(name)) return name;
  const path = name.normalize().replace(/^file:/, "");
  return posix.resolve(root, path.replace(/[^/]*[*?{].*$/s, ""));
}

function allLieWithin(inner: readonly string[], outer: readonly string[]): boolean {
  return inner.every((name) =>
    outer.some((folder) => name === folder || name.startsWith(folder === "/" ? "/" : `${folder}/`)),
  );
}
