import { type CallInfo, type Ending, textOf } from "../contract/call.ts";
import { kindOf, UNKNOWN } from "../contract/footprint.ts";
import { groupBy } from "../contract/group-by.ts";
import { callLine, RAN_ALREADY, titledList } from "../contract/program.ts";
import { keepEnds, oneLine } from "../contract/text.ts";
import type { ToolOutput } from "../contract/tool.ts";
import type { EndedCall } from "../dispatch/scheduled-call.ts";
import { missingText } from "./open-calls.ts";

/** The program's own output leaves this much of a result to the lists that follow it. */
const MAX_OUTPUT_LENGTH = 12_000;
const MAX_ERROR_LENGTH = 1000;
const STATUSES: readonly Ending["status"][] = ["done", "failed", "denied", "skipped"];

const briefly = (text: string): string => oneLine(keepEnds(text, MAX_ERROR_LENGTH, "it was too long"));

/** Lists a call that was made several times once, with its count. */
const counted = (lines: readonly string[]): string[] =>
  [...groupBy(lines, (line) => line)].map(([line, { length }]) => (length > 1 ? `${line} (${length} times)` : line));

export interface ProgramEnding {
  /** What it logged, and then what it returned. */
  readonly output: readonly string[];
  /** A sentence on why it did not finish. */
  readonly fault?: string;
  /** The calls that the user approved in advance, and that it never made. */
  readonly unusedApprovals: readonly CallInfo[];
}

/** Something that the model has to be told about one call. */
interface Remark {
  readonly line: string;
  readonly text: string;
}

/** Counts a program's calls as they end, and writes the result that the model gets. */
export class Tally {
  readonly #counts = new Map<string, number>();
  readonly #problems: Remark[] = [];
  readonly #notes: Remark[] = [];
  readonly #actions: string[] = [];
  #holdsBack: string | undefined;

  add({ call, ending: { status }, output }: EndedCall): void {
    const { value, notes = [] } = output;
    for (const key of [status, `${status} ${call.name}`]) this.#counts.set(key, (this.#counts.get(key) ?? 0) + 1);
    const isAction = kindOf(call.footprint ?? UNKNOWN) !== "observation";
    if (status !== "done") this.#problems.push({ line: callLine(call), text: `${status}: ${textOf(output)}` });
    else if (value && "missing" in value) this.#problems.push({ line: callLine(call), text: missingText(value) });
    // A slice of a string would keep the whole string in memory.
    else for (const text of notes) this.#notes.push({ line: callLine(call), text: structuredClone(briefly(text)) });
    if (isAction && status === "done") this.#actions.push(callLine(call));
    // The model has not seen this yet, so the later calls of its reply may rest on something that did not happen.
    if (isAction && status !== "done") this.#holdsBack = "had an action that did not succeed";
  }

  /** `save` stores a text that is too long, and says where it can be read. */
  result({ output, fault, unusedApprovals }: ProgramEnding, save?: (text: string) => string): ToolOutput {
    const cut = (text: string, limit: number): string =>
      text.length > limit ? keepEnds(text, limit, save?.(text) ?? "it was too long") : text;
    // Calls that share one reason, as skipped calls do, are listed together under it.
    const grouped = (remarks: readonly Remark[]): string[] =>
      [...groupBy(remarks, ({ text }) => text)].flatMap(([text, calls]) => [
        `- ${briefly(text)}`,
        ...counted(calls.map(({ line }) => `  ${line}`)),
      ]);
    const tally = [
      this.#countsLine(),
      ...titledList("Did not succeed:", grouped(this.#problems), save),
      ...titledList("Succeeded, with a note that the program did not get:", grouped(this.#notes), save),
      ...titledList(RAN_ALREADY, fault ? counted(this.#actions) : [], save),
      ...titledList("Approved, but not run:", counted(unusedApprovals.map(callLine)), save),
      ...(fault ? [briefly(fault)] : []),
    ];
    const own = cut(output.join("\n"), MAX_OUTPUT_LENGTH) || (fault ? "" : "(It logged and returned nothing.)");
    const text = [...(own ? [own, ""] : []), ...tally].join("\n");
    return { content: [{ type: "text", text }], isError: fault !== undefined, holdsBack: this.#holdsBack };
  }

  #countsLine(): string {
    const parts = STATUSES.filter((status) => this.#counts.has(status)).map((status) => {
      const tools = [...this.#counts].filter(([key]) => key.startsWith(`${status} `));
      const each = tools.map(([key, count]) => `${key.slice(status.length + 1)} ${count}`);
      return `${this.#counts.get(status)} ${status} (${each.join(", ")})`;
    });
    return `Calls: ${parts.join(", ") || "none"}.`;
  }
}
