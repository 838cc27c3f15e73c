import type { AgentOptions } from "../../agent/options.ts";
import { UsageError } from "../../contract/errors.ts";
import type { Fields } from "../../contract/json.ts";
import { matchesText } from "../../policy/rule.ts";
import { formatCount } from "../../terminal/text/format.ts";
import { visibleLine } from "../../terminal/text/visible.ts";
import { readInput } from "../../workspace/input.ts";
import { toolsOnOffer } from "../tool-list/tool-list.ts";
import { definitionsIn } from "./definitions.ts";
import type { LintFinding } from "./finding.ts";
import { lint } from "./lint.ts";

const MAX_FILE_MB = 64;

/** Lints the tools in a file or, without one, the agent's own. `data` is what `--output json` prints. */
export async function lintTools(
  file: string | undefined,
  options: AgentOptions,
): Promise<{ data: Fields & { faults: number }; text: string }> {
  // A tool that failed to load counts as a fault, because it could not be linted.
  const unloaded: LintFinding[] = [];
  const warn = (message: string): void => void unloaded.push({ level: "fault", rule: "load", tools: [], message });
  const offered = file === undefined ? (await toolsOnOffer(options, warn)).tools : [];
  for (const { name, whyCannotStart } of offered) {
    const message = whyCannotStart?.();
    if (message) unloaded.push({ level: "fault", rule: "load", tools: [name], message });
  }
  const all = file === undefined ? offered : definitionsIn(await readInput(file, MAX_FILE_MB), file);
  const tools = all.filter(({ name }) => options.only?.some((pattern) => matchesText(pattern, name)) ?? true);
  if (tools.length === 0 && unloaded.length === 0) throw new UsageError("--tools matches none of the tools.");
  const findings = [...unloaded, ...lint(tools)];
  const faults = findings.filter(({ level }) => level === "fault").length;
  const notes = findings.length - faults;
  const counts = `${faults === 0 ? "no faults" : formatCount(faults, "fault")}${notes > 0 ? `, ${formatCount(notes, "note")}` : ""}`;
  const lines = [...findings.flatMap(linesOf), `${formatCount(tools.length, "tool")}: ${counts}.`];
  return { data: { tools: tools.length, faults, findings }, text: lines.map(visibleLine).join("\n") };
}

function linesOf({ level, rule, tools, message }: LintFinding, index: number, all: readonly LintFinding[]): string[] {
  const heading = all[index - 1]?.tools.join() === tools.join() ? [] : [tools.join(", ") || "(the whole set)"];
  return [...heading, `  ${level.padEnd(6)} ${rule.padEnd(11)} ${message}`];
}
