import { UsageError } from "../../contract/errors.ts";
import { definitionsIn } from "../../features/lint/definitions.ts";
import type { Finding } from "../../features/lint/finding.ts";
import { lint as findingsIn } from "../../features/lint/lint.ts";
import { matchesText } from "../../policy/rule.ts";
import { formatCount } from "../../terminal/text/format.ts";
import { visibleLine } from "../../terminal/text/visible.ts";
import { readInput } from "../../workspace/input.ts";
import { EXIT } from "../support/exit.ts";
import type { ToolsFlags } from "../support/flags.ts";
import { report } from "../support/report.ts";
import { toolsOnOffer } from "./tools-list.ts";

const MAX_FILE_MB = 64;

export async function lint(file: string | undefined, flags: ToolsFlags): Promise<void> {
  // A tool that did not load has not passed.
  const unloaded: Finding[] = [];
  const warn = (message: string): void => void unloaded.push({ level: "fault", rule: "load", tools: [], message });
  const all =
    file === undefined
      ? (await toolsOnOffer(flags, warn)).tools
      : definitionsIn(await readInput(file, MAX_FILE_MB), file);
  const tools = all.filter(({ name }) => flags.tools?.some((pattern) => matchesText(pattern, name)) ?? true);
  if (tools.length === 0 && unloaded.length === 0) throw new UsageError("--tools matches none of the tools.");
  const findings = [...unloaded, ...findingsIn(tools)];
  const faults = findings.filter(({ level }) => level === "fault").length;
  const notes = findings.length - faults;
  const counts = `${faults === 0 ? "no faults" : formatCount(faults, "fault")}${notes > 0 ? `, ${formatCount(notes, "note")}` : ""}`;
  report(flags, { tools: tools.length, faults, findings }, () =>
    [...findings.flatMap(linesOf), `${formatCount(tools.length, "tool")}: ${counts}.`].map(visibleLine).join("\n"),
  );
  if (faults > 0) process.exitCode = EXIT.fault;
}

function linesOf({ level, rule, tools, message }: Finding, index: number, all: readonly Finding[]): string[] {
  const heading = all[index - 1]?.tools.join() === tools.join() ? [] : [tools.join(", ") || "(the whole set)"];
  return [...heading, `  ${level.padEnd(6)} ${rule.padEnd(11)} ${message}`];
}
