import { keepStart } from "../../../contract/text.ts";
export interface Finding {
  /** An `error` gets a 400. A `warning` is accepted, but is malformed or prevents parallel calls. A `note` is advice. */
  readonly level: "error" | "warning" | "note";
  readonly rule: string;
  /** The finding's place in the original file, such as `messages[4].content[0]`. */
  readonly place: string;
  readonly problem: string;
  readonly repair: string;
  /** Whether `--fix` makes the repair. It never makes one that needs a decision by the author. */
  readonly fixable: boolean;
}

type FindingText = [rule: string, place: string, problem: string, repair: string];

/** Collects what the rules find. */
export class Findings {
  readonly all: Finding[] = [];
  /** The things that could not be checked from the file alone. */
  readonly unchecked = new Set<string>();
  /** Reports an error that the calling rule also repairs. */
  readonly fix = this.reporter("error", true);
  /** Reports an error that only the author can repair. */
  readonly error = this.reporter("error", false);
  readonly warning = this.reporter("warning", false);
  readonly note = this.reporter("note", false);

  reporter(level: Finding["level"], fixable: boolean): (...text: FindingText) => void {
    return (rule, place, problem, repair) => void this.all.push({ level, rule, place, problem, repair, fixable });
  }
}

export const isFault = ({ level }: Finding): boolean => level !== "note";

/** Quotes a value from the file, shortened to fit in a sentence. */
export function quoted(value: unknown): string {
  const text = JSON.stringify(value) ?? "nothing";
  return keepStart(text, 100);
}
