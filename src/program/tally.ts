import { type CallInfo, type Ending, textOf } from "../contract/call.ts";
import { addToGroup, groupBy } from "../contract/collections.ts";
import { kindOf, UNKNOWN } from "../contract/footprint.ts";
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

/** What the model has to be told about calls. Those that share one text, as skipped calls do, are listed under it. */
type Remarks = Map<string, string[]>;

const linesOf = (remarks: Remarks): string[] =>
  [...remarks].flatMap(([text, calls]) => [`- ${briefly(text)}`, ...counted(calls).map((line) => `  ${line}`)]);

/** Counts a program's calls as they end, and writes the result that the model gets. */
export class Tally {
  /** What the program logged, and then what it returned. */
  readonly output: string[] = [];
  /** The tool's name for each call, by how the call ended. */
  readonly #names = new Map<Ending["status"], string[]>();
  readonly #problems: Remarks = new Map();
  readonly #notes: Remarks = new Map();
  readonly #actions: string[] = [];
  #holdsBack: string | undefined;

  add({ call, ending: { status }, output }: EndedCall): void {
    const { value, notes = [] } = output;
    addToGroup(this.#names, status, call.name);
    if (status !== "done") addToGroup(this.#problems, `${status}: ${textOf(output)}`, callLine(call));
    else if (value && "missing" in value) addToGroup(this.#problems, missingText(value), callLine(call));
    // A slice of a string would keep the whole string in memory.
    else for (const text of notes) addToGroup(this.#notes, structuredClone(briefly(text)), callLine(call));
    if (kindOf(call.footprint ?? UNKNOWN) === "observation") return;
    if (status === "done") this.#actions.push(callLine(call));
    // The model has not seen this yet, so the later calls of its reply may rest on something that did not happen.
    else this.#holdsBack = "had an action that did not succeed";
  }

  /** `fault` says why the program did not finish. `save` stores a text that is too long, and says where it can be read. */
  result(fault: string | undefined, unusedApprovals: CallInfo[], save?: (text: string) => string): ToolOutput {
    const counts = STATUSES.flatMap((status) => {
      const names = this.#names.get(status) ?? [];
      const each = [...groupBy(names, (name) => name)].map(([name, { length }]) => `${name} ${length}`);
      return names.length > 0 ? `${names.length} ${status} (${each.join(", ")})` : [];
    });
    const tally = [
      `Calls: ${counts.join(", ") || "none"}.`,
      ...titledList("Did not succeed:", linesOf(this.#problems), save),
      ...titledList("Succeeded, with a note that the program did not get:", linesOf(this.#notes), save),
      ...titledList(RAN_ALREADY, fault ? counted(this.#actions) : [], save),
      ...titledList("Approved, but not run:", counted(unusedApprovals.map(callLine)), save),
      ...(fault ? [briefly(fault)] : []),
    ];
    let own = this.output.join("\n") || (fault ? "" : "(It logged and returned nothing.)");
    if (own.length > MAX_OUTPUT_LENGTH) own = keepEnds(own, MAX_OUTPUT_LENGTH, save?.(own) ?? "it was too long");
    const text = [...(own ? [own, ""] : []), ...tally].join("\n");
    return { content: [{ type: "text", text }], isError: fault !== undefined, holdsBack: this.#holdsBack };
  }
}
