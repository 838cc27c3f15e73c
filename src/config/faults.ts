import * as z from "zod";
import { isRecord } from "../contract/json.ts";
import { closestName, didYouMean } from "./near-miss.ts";

export interface Fault {
  readonly path: readonly PropertyKey[];
  readonly text: string;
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

/** Rewords Zod's issues for the person who wrote the data. The parse must have used `reportInput`. */
export function faultsOf(found: readonly z.core.$ZodIssue[], schema: z.ZodType): Fault[] {
  const issues = withoutUnions(found);
  // A misspelt key is both unknown and missing under its right name. Only the first of these is reported.
  const misspelt = issues.flatMap((issue) =>
    issue.code === "unrecognized_keys"
      ? issue.keys.map((key) => keyOf([...issue.path, closestName(key, keysAt(schema, issue.path)) ?? key]))
      : [],
  );
  return issues.flatMap((issue): Fault[] => {
    const { path } = issue;
    if (issue.code === "invalid_type" && issue.input === undefined && misspelt.includes(keyOf(path))) return [];
    if (issue.code !== "unrecognized_keys") return [{ path, text: textOf(issue) }];
    const known = keysAt(schema, path);
    return issue.keys.map((key) => ({
      path: [...path, key],
      text: `unknown key.${didYouMean(key, known) || (known.length > 0 ? ` The keys here are ${known.join(", ")}.` : "")}`,
    }));
  });
}

/** Zod says only "Invalid input" of a union. This gives the issues of the form that the value was meant to have. */
export function withoutUnions(issues: readonly z.core.$ZodIssue[]): z.core.$ZodIssue[] {
  return issues.flatMap((issue) => {
    if (issue.code !== "invalid_union" || issue.errors.length === 0) return issue;
    const isOtherType = ({ code, path }: z.core.$ZodIssue): boolean => code === "invalid_type" && path.length === 0;
    const meant = issue.errors.find((form) => !form.some(isOtherType)) ?? issue.errors.flat();
    return withoutUnions(meant.map((inner) => ({ ...inner, path: [...issue.path, ...inner.path] })));
  });
}

export function keyOf(path: readonly PropertyKey[]): string {
  return path
    .map((part, index) => (typeof part === "number" ? `[${part}]` : `${index ? "." : ""}${String(part)}`))
    .join("");
}

function textOf(issue: z.core.$ZodIssue): string {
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

function keysAt(schema: z.core.$ZodType, path: readonly PropertyKey[]): string[] {
  const [first, ...rest] = path;
  if (schema instanceof z.ZodObject) {
    const inner = first === undefined ? undefined : schema.shape[String(first)];
    return first === undefined ? Object.keys(schema.shape) : inner ? keysAt(inner, rest) : [];
  }
  if (schema instanceof z.ZodArray) return keysAt(schema.element, rest);
  if (schema instanceof z.ZodRecord) return keysAt(schema.valueType, rest);
  if (schema instanceof z.ZodPipe) return [...keysAt(schema.in, path), ...keysAt(schema.out, path)];
  if (schema instanceof z.ZodUnion) return [...new Set(schema.options.flatMap((option) => keysAt(option, path)))];
  const isWrapper =
    schema instanceof z.ZodOptional || schema instanceof z.ZodDefault || schema instanceof z.ZodNullable;
  return isWrapper ? keysAt(schema.unwrap(), path) : [];
}
