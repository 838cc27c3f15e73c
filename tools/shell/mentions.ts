import type { Mention } from "../../src/contract/tool.ts";
import { PROGRAMS } from "./allowlist.ts";
import { programOf, type SimpleCommand } from "./parse.ts";

/** Their first operand is a pattern or a program, such as jq's `.key`. */
const PATTERN_FIRST = new Set(["grep", "rg", "sed", "awk", "jq", "yq"]);
const COPIERS = new Set(["cp", "rsync", "scp", "tar", "zip", "diff"]);
const ONLY_NAMES = /^(test|\[|git check-ignore) /;
/** What follows these is a pattern, most often of files to leave out. */
const TAKES_PATTERN = /^(--(exclude|ignore|glob)[\w-]*|-g|-i?(path|name))$/;

/** The words of any command that may name what it reads. It is a guess, good only for asking and denying more. */
export function mentionsIn(command: SimpleCommand, changesFolder: boolean): Mention[] {
  const program = programOf(command);
  const usage = PROGRAMS.get(program);
  if (usage?.operands === "text" || ONLY_NAMES.test(command.typed.join(" "))) return [];
  const takesPaths = usage !== undefined || PATTERN_FIRST.has(program) || COPIERS.has(program);
  const words = command.words.flatMap((word, index) => {
    const text = word ?? command.typed[index] ?? "";
    const [, flag = command.words[index - 1] ?? "", path = text] = /^(--[\w-]+)=(.*)/s.exec(text) ?? [];
    const isSkipped = index === 0 || path === "" || path.startsWith("-") || TAKES_PATTERN.test(flag);
    return isSkipped ? [] : { path, isExpanded: word === undefined };
  });
  return words.slice(PATTERN_FIRST.has(program) ? 1 : 0).map(({ path, isExpanded }) => {
    // The disk cannot tell what a glob stands for, nor a name in some other folder.
    if (isExpanded || (takesPaths && changesFolder)) return { path };
    return { path, onlyIf: takesPaths ? "exists" : "is-file" };
  });
}
