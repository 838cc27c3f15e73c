import { PROGRAMS } from "./allowlist.ts";
import { programOf, type SimpleCommand } from "./parse.ts";

/** Their first operand is a pattern or a program, such as jq's `.key`. */
const PATTERN_FIRST = new Set(["grep", "rg", "sed", "awk", "jq", "yq"]);

/** The words of any command that look as if they name a file. It is a guess, good only for asking and denying more. */
export function mentionedPaths(command: SimpleCommand): string[] {
  const program = programOf(command);
  const args = command.words.map((word, index) => word ?? command.typed[index] ?? "").slice(1);
  const values = args.flatMap((arg) => /^--[\w-]+=(.*)/s.exec(arg)?.[1] ?? []).filter(looksLikePath);
  const operands = args.filter((arg) => arg !== "" && !arg.startsWith("-"));
  if (PATTERN_FIRST.has(program)) return [...values, ...operands.slice(1)];
  const usage = PROGRAMS.get(program);
  if (usage?.operands === "text") return [];
  return [...values, ...(usage ? operands : operands.filter(looksLikePath))];
}

const looksLikePath = (word: string): boolean => /[./]/.test(word) && !/\s|:\/\//.test(word);
