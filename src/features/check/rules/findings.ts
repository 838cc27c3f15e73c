import { keepStart } from "../../../contract/shorten.ts";
export interface Finding {
  /** An `error` gets a 400. A `warning` is accepted, but is malformed or prevents parallel calls. A `note` is advice. */
  readonly level: "error" | "warning" | "note";
  readonly rule: string;
  /** Where it is in the file as given, such as `messages[4].content[0]`. */
  readonly place: string;
  readonly problem: string;
  readonly repair: string;
  /** Whether `--fix` makes the repair. It makes none that is the author's decision. */
  readonly fixable: boolean;
}

type Words = [rule: string, place: string, problem: string, repair: string];

/** What the rules have found so far. */
export class Findings {
  readonly all: Finding[] = [];
  /** What the file gave no means of checking. */
  readonly unchecked = new Set<string>();

  /** An error that the caller repairs. */
  mend(...words: Words): void {
    this.add("error", true, ...words);
  }

  /** An error that only the author can repair. */
  refuse(...words: Words): void {
    this.add("error", false, ...words);
  }

  /** Advice on a request that the API accepts. It never fails the check. */
  advise(...words: Words): void {
    this.add("note", false, ...words);
  }

  add(level: Finding["level"], fixable: boolean, ...[rule, place, problem, repair]: Words): void {
    this.all.push({ level, rule, place, problem, repair, fixable });
  }
}

export const isFault = ({ level }: Finding): boolean => level !== "note";

/** A value from the file, short enough for a sentence. */
export function quoted(value: unknown): string {
  const text = JSON.stringify(value) ?? "nothing";
  return keepStart(text, 100);
}
