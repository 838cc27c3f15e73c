import { parse } from "yaml";
import { isRecord, partOf } from "../../contract/json.ts";
import type { Matcher } from "./matcher.ts";
import type { Case } from "./suite.ts";

/** Gives each matcher its value as it was typed, because YAML turns `02134` and `1.10` into 2134 and 1.1. */
export function attachRawScalars(cases: readonly Case[], text: string): void {
  const suite: unknown = parse(text.replace(/\r\n?/g, "\n"), { schema: "failsafe", merge: true, logLevel: "error" });
  for (const [index, testCase] of cases.entries())
    for (const list of ["expect", "forbid"] as const)
      for (const [at, { input }] of (testCase[list] ?? []).entries())
        attachAll(input, ["cases", index, list, at, "input"].reduce(partOf, suite));
}

function attachAll(matchers: Record<string, Matcher> | Matcher[], raw: unknown): void {
  for (const [key, matcher] of Object.entries(matchers)) attach(matcher, partOf(raw, key));
}

function attach(matcher: Matcher, raw: unknown): void {
  if (matcher.equals !== undefined) matcher.raw = isRecord(raw) ? raw.equals : raw;
  if (matcher.not) attach(matcher.not, partOf(raw, "not"));
  for (const key of ["includes", "fields", "any_of"] as const) attachAll(matcher[key] ?? [], partOf(raw, key));
}
