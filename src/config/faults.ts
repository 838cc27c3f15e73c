import * as z from "zod";
import { isRecord } from "../contract/json.ts";
import { closestName, didYouMean } from "./near-miss.ts";

type Issue = z.core.$ZodIssue;
type Parsed<Value> = z.ZodSafeParseResult<Value> & { readonly faults: Fault[] };

interface Fault {
  readonly path: readonly PropertyKey[];
  readonly text: string;
  readonly issue: Issue;
}

const TYPE_NAMES: Record<string, string> = {
  string: "text",
  number: "a number",
  int: "a whole number",
  boolean: "true or false",
  array: "a list",
  object: "keys and values",
  record: "keys and values",
};

/** Parses a value, and rewords Zod's issues for the person who wrote it. */
export function parseWithFaults<Schema extends z.ZodType>(schema: Schema, value: unknown): Parsed<z.output<Schema>> {
  // Only while it parses does Zod say which object's schema has refused a list of keys.
  const knownKeys = new Map<string[], string[]>();
  const noteKnownKeys: z.core.$ZodErrorMap = (issue) => {
    if (issue.code === "unrecognized_keys" && issue.inst instanceof z.ZodObject)
      knownKeys.set(issue.keys, Object.keys(issue.inst.shape));
  };
  const parsed = schema.safeParse(value, { reportInput: true, error: noteKnownKeys });
  // A misspelt key is both unknown and missing under its right name. Only the first of these is reported.
  const misspelt = new Set<string>();
  const faults = withoutUnions(parsed.error?.issues ?? []).flatMap((issue): Fault[] => {
    if (issue.code !== "unrecognized_keys") return [{ path: issue.path, text: textOf(issue), issue }];
    const known = knownKeys.get(issue.keys) ?? [];
    return issue.keys.map((key) => {
      misspelt.add(keyOf([...issue.path, closestName(key, known) ?? key]));
      const hint = didYouMean(key, known) || (known.length > 0 ? ` The keys here are ${known.join(", ")}.` : "");
      return { path: [...issue.path, key], text: `unknown key.${hint}`, issue };
    });
  });
  const isRepeat = ({ issue, path }: Fault): boolean =>
    issue.code === "invalid_type" && issue.input === undefined && misspelt.has(keyOf(path));
  return { ...parsed, faults: faults.filter((fault) => !isRepeat(fault)) };
}

/** Zod says only "Invalid input" of a union. This gives the issues of the form that the value was meant to have. */
function withoutUnions(issues: readonly Issue[]): Issue[] {
  return issues.flatMap((issue) => {
    if (issue.code !== "invalid_union" || issue.errors.length === 0) return issue;
    const isOtherType = ({ code, path }: Issue): boolean => code === "invalid_type" && path.length === 0;
    const meant = issue.errors.find((form) => !form.some(isOtherType)) ?? issue.errors.flat();
    return withoutUnions(meant.map((inner) => ({ ...inner, path: [...issue.path, ...inner.path] })));
  });
}

export function keyOf(path: readonly PropertyKey[]): string {
  return path
    .map((part, index) => (typeof part === "number" ? `[${part}]` : `${index ? "." : ""}${String(part)}`))
    .join("");
}

function textOf(issue: Issue): string {
  const { input, message } = issue;
  if (issue.code === "invalid_key") return issue.issues[0]?.message ?? message;
  if (issue.code === "invalid_value" && input !== undefined) {
    const values = issue.values.map(String);
    return `expected one of ${values.join(", ")}, got ${describeValue(input)}.${didYouMean(String(input), values)}`;
  }
  // A message that is not Zod's default comes from the schema, and is kept.
  if (issue.code !== "invalid_type" || !message.startsWith("Invalid input")) return message;
  if (input === undefined) return "is missing.";
  const isBraces = issue.expected === "string" && isRecord(input);
  const hint = isBraces ? ' Text that holds braces or a colon needs quotes, as in "host:{host}".' : "";
  return `expected ${TYPE_NAMES[issue.expected] ?? issue.expected}, got ${describeValue(input)}.${hint}`;
}

function describeValue(value: unknown): string {
  if (value === null) return "nothing";
  if (typeof value === "object") return Array.isArray(value) ? "a list" : "keys and values";
  return typeof value === "string" ? JSON.stringify(value.slice(0, 60)) : String(value);
}
