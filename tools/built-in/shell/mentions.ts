import type { Mention } from "../../../src/contract/tool.ts";
import { projectRoot } from "../../../src/workspace/project.ts";
import { PROGRAMS } from "./allowlist.ts";
import { expandGlob, type ShellArgument } from "./arguments.ts";
import { type Folders, pathFrom } from "./folders.ts";
import { commandFrom, gitArguments, programOf, type SimpleCommand } from "./parse.ts";

/** The first operand of these programs is not a path but a pattern or a script, such as jq's `.key`. */
const PATTERN_FIRST = new Set(["grep", "egrep", "rg", "sed", "awk", "jq", "yq"]);
const TAKES_FOLDERS = new Set(["cp", "rsync", "scp", "tar", "zip", "diff", "find", "tree", "cd"]);
const ONLY_NAMES = /^(test|\[|git check-ignore) /;
/** The value of these flags is a pattern, most often of files to leave out. */
const TAKES_PATTERN = /^(--(exclude|ignore|glob|include)[\w-]*|--grep|-[gI]|-i?(path|name))$/;
const HOME = /^"?(\$HOME|\$\{HOME\}|~)"?(?=\/|$)/;

/** Where a command runs, and whether its globs are to be looked up there. */
interface MentionScope {
  readonly folders: Folders;
  readonly workspace: string;
  readonly expandsGlobs: boolean;
}

/** Guesses which words of a command name files that it reads. The guess may only be used to ask or deny more. */
export function mentionsIn(command: SimpleCommand, scope: MentionScope): Mention[] {
  // `git grep` takes its arguments as grep does.
  if (command.words[0] === "git" && command.words[1] === "grep")
    return [...mentionsIn(commandFrom(command, 1), scope), ...revisionPaths(command, scope)];
  const program = programOf(command);
  const usage = PROGRAMS.get(program);
  if (usage?.operands === "text" || ONLY_NAMES.test(command.args.map(({ typed }) => typed).join(" "))) return [];
  const takesPaths = usage !== undefined || PATTERN_FIRST.has(program) || TAKES_FOLDERS.has(program);
  const isSearch = /^(e?grep|rg)$/.test(program);
  const operands = command.args.flatMap((arg, index): ShellArgument[] => {
    const whole = arg.text ?? arg.typed;
    const [, flag = command.words[index - 1] ?? "", path = whole] = /^(--[\w-]+)=(.*)/s.exec(whole) ?? [];
    const isSearchValue = isSearch && /^(-[ABCemtT]|--(regexp|type))$/.test(flag);
    if (index === 0 || /^(-|$)/.test(path) || isSearchValue || TAKES_PATTERN.test(flag)) return [];
    return [path === whole ? arg : { text: arg.text && path, typed: path }];
  });
  const named = operands.slice(PATTERN_FIRST.has(program) && !(isSearch && command.words.includes("-e")) ? 1 : 0);
  return [...named.flatMap((arg) => mentionsOf(arg, takesPaths, scope)), ...revisionPaths(command, scope)];
}

export function mentionsOf(
  { text, pattern, typed }: ShellArgument,
  takesPaths: boolean,
  { folders, workspace, expandsGlobs }: MentionScope,
): Mention[] {
  const onlyIf = takesPaths ? "exists" : "is-file";
  // We cannot look up the value of a variable, or a name in an unknown folder, so those are judged as typed.
  if (text === undefined && pattern === undefined) return [{ path: typed.replace(HOME, "~").replace(/["']/g, "") }];
  if (!folders) return [{ path: text ?? typed, onlyIf: takesPaths ? undefined : onlyIf }];
  return folders.flatMap((folder): Mention[] => {
    const from = (path: string): string => pathFrom(folder, path, workspace);
    if (pattern !== undefined) {
      const matches = expandsGlobs ? (expandGlob(pattern, folder) ?? []) : [];
      return [typed.replace(/["']/g, ""), ...matches].map((path) => ({ path: from(path) }));
    }
    // An earlier command of the line may make the folder.
    return [{ path: from(text ?? ""), onlyIf: takesPaths && folder !== workspace ? undefined : onlyIf }];
  });
}

/** `git show HEAD:.env` prints a file that need not be on the disk. Such a path starts from the repository's top. */
function revisionPaths(command: SimpleCommand, { folders, workspace }: MentionScope): Mention[] {
  const [subcommand = "", ...args] = gitArguments(command);
  if (!/^(show|cat-file|diff|grep|log)$/.test(subcommand)) return [];
  const paths = args.flatMap((arg) => /^(?:-L[^:]*|[^-:\s][^:\s]*|):(?:\d:)?([^!^(/].*)$/s.exec(arg)?.[1] ?? []);
  return (folders ?? [workspace]).flatMap((folder) =>
    paths.map((path) => ({ path: `${/^\.\.?\//.test(path) ? folder : projectRoot(folder)}/${path}` })),
  );
}
