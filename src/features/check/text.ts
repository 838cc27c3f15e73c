import { callsPerReply, formatCount } from "../../terminal/text/format.ts";
import { visibleLines } from "../../terminal/text/visible.ts";
import type { Audit } from "./audit.ts";
import { type Finding, isFault } from "./rules/findings.ts";

export function auditText(audit: Audit, name: string, messages: number): string {
  const { findings, unchecked, calls } = audit;
  const average = callsPerReply(audit);
  const count = (level: Finding["level"]): string =>
    formatCount(findings.filter((it) => it.level === level).length, level);
  const fixable = findings.filter((it) => it.fixable).length;
  return visibleLines([
    `${name}: ${formatCount(messages, "message")}, ${formatCount(calls, "call")}${average ? `, ${average.toFixed(1)} calls per reply` : ""}`,
    ...findings.flatMap((finding) => ["", ...findingLines(finding)]),
    ...uncheckedLines(unchecked),
    "",
    findings.some(isFault)
      ? `${count("error")}, ${count("warning")}.${fixable > 0 ? ` --fix repairs ${fixable}.` : ""}`
      : "No faults found.",
  ]);
}

/** Describes what `--fix` repaired and what it left, for stderr. */
export function repairText({ findings, unchecked }: Audit): string {
  const [made, left] = [findings.filter((it) => it.fixable), findings.filter((it) => !it.fixable)];
  return visibleLines([
    made.length > 0 ? `Made ${formatCount(made.length, "repair")}:` : "Made no repair.",
    ...made.map(({ place, problem }) => `  ${place}: ${problem}`),
    ...(left.length > 0 ? ["", "Left for you:", ...left.flatMap(findingLines)] : []),
    ...uncheckedLines(unchecked),
  ]);
}

const findingLines = ({ level, rule, place, problem, repair }: Finding): string[] => [
  `${place}: ${level} (${rule})`,
  `  ${problem}`,
  `  ${level === "note" ? "Advice" : "Repair"}: ${repair}`,
];

const uncheckedLines = (gaps: readonly string[]): string[] =>
  gaps.length > 0 ? ["", "Not checked:", ...gaps.map((gap) => `  - ${gap}`)] : [];
