import { fieldsOf, listOf, partOf } from "../../src/contract/json.ts";

const MAX_ISSUES = 10;

/** The error that tells the model what is wrong with a call's input. */
export function invalidInput(name: string, faults: readonly string[]): Error {
  return new Error(`invalid input for ${name}. ${faults.join("; ")}. Correct it and call again.`);
}

/** Puts the issues that zod, or any other Standard Schema library, has found into words. */
export function describeIssues(issues: readonly unknown[]): string[] {
  return issues.slice(0, MAX_ISSUES).map((issue) => {
    const { path, message } = fieldsOf(issue);
    const keys = listOf(path).map((part) => String(partOf(part, "key") ?? part));
    return [keys.join("."), message].filter(Boolean).join(": ");
  });
}
