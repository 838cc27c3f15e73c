import { parse } from "yaml";
import { isRecord, partOf } from "../../contract/json.ts";
import type { Matcher } from "./matcher.ts";
import type { Case } from "./suite.ts";

/** YAML reads `02134` and `1.10` as numbers that print otherwise, so each matcher is told how its value was typed. */
export function noteWritten(cases: readonly Case[], text: string): void {
  const suite: unknown = parse(text.replace(/\r\n?/g, "\n"), { schema: "failsafe", merge: true, logLevel: "error" });
  for (const [index, testCase] of cases.entries())
    for (const list of ["expect", "forbid"] as const)
      for (const [at, { input }] of (testCase[list] ?? []).entries())
        noteAll(input, ["cases", index, list, at, "input"].reduce(partOf, suite));
}

function noteAll(matchers: Record<string, Matcher> | Matcher[], written: unknown): void {
  for (const [key, matcher] of Object.entries(matchers)) note(matcher, partOf(written, key));
}

function note(matcher: Matcher, written: unknown): void {
  if (matcher.equals !== undefined) matcher.written = isRecord(written) ? written.equals : written;
  if (matcher.not) note(matcher.not, partOf(written, "not"));
  for (const key of ["includes", "fields", "any_of"] as const) noteAll(matcher[key] ?? [], partOf(written, key));
}
