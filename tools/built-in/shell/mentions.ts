import type { Mention } from "../../../src/contract/tool.ts";
import { projectRoot } from "../../../src/workspace/project.ts";
import { PROGRAMS } from "./allowlist.ts";
import type { Argument } from "./arguments.ts";
import { expandGlob } from "./expand-glob.ts";
import { type Folders, pathFrom } from "./folders.ts";
import { argumentTexts, commandFrom, fromGitSubcommand, programOf, type SimpleCommand } from "./parse.ts";

/** Their first operand is a pattern or a program, such as jq's `.key`. */
const PATTERN_FIRST = new Set(["grep", "egrep", "rg", "sed", "awk", "jq", "yq"]);
const TAKES_FOLDERS = new Set(["cp", "rsync", "scp", "tar", "zip", "diff", "find", "tree", "cd"]);
const ONLY_NAMES = /^(test|\[|git check-ignore) /;
/** What follows these is a pattern, most often of files to leave out. */
const TAKES_PATTERN = /^(--(exclude|ignore|glob|include)[\w-]*|--grep|-[gI]|-i?(path|name))$/;
const HOME = /^"?(\$HOME|\$\{HOME\}|~)"?(?=\/|$)/;

/** Where a command runs, and whether its globs are to be looked up there. */
interface Place {
  readonly folders: Folders;
  readonly workspace: string;
  readonly expandsGlobs: boolean;
}

/** The words of any command that may name what it reads. It is a guess, good only for asking and denying more. */
export function mentionsIn(command: SimpleCommand, place: Place): Mention[] {
  // `git grep` takes its arguments as grep does.
  if (command.words[0] === "git" && command.words[1] === "grep")
    return [...mentionsIn(commandFrom(command, 1), place), ...revisionPaths(command, place)];
  const program = programOf(command);
  const usage = PROGRAMS.get(program);
  if (usage?.operands === "text" || ONLY_NAMES.test(command.args.map(({ typed }) => typed).join(" "))) return [];
  const takesPaths = usage !== undefined || PATTERN_FIRST.has(program) || TAKES_FOLDERS.has(program);
  const isSearch = /^(e?grep|rg)$/.test(program);
  const operands = command.args.flatMap((arg, index): Argument[] => {
    const whole = arg.text ?? arg.typed;
    const [, flag = command.words[index - 1] ?? "", path = whole] = /^(--[\w-]+)=(.*)/s.exec(whole) ?? [];
    const isSearchValue = isSearch && /^(-[ABCemtT]|--(regexp|type))$/.test(flag);
    if (index === 0 || /^(-|$)/.test(path) || isSearchValue || TAKES_PATTERN.test(flag)) return [];
    return [path === whole ? arg : { text: arg.text && path, typed: path }];
  });
  const named = operands.slice(PATTERN_FIRST.has(program) && !(isSearch && command.words.includes("-e")) ? 1 : 0);
  return [...named.flatMap((arg) => mentionsOf(arg, takesPaths, place)), ...revisionPaths(command, place)];
}

export function mentionsOf(
  { text, pattern, typed }: Argument,
  takesPaths: boolean,
  { folders, workspace, expandsGlobs }: Place,
): Mention[] {
  const onlyIf = takesPaths ? "exists" : "is-file";
  // The disk cannot tell what a variable stands for, nor a name in an unknown folder.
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
function revisionPaths(command: SimpleCommand, { folders, workspace }: Place): Mention[] {
  const [subcommand = "", ...args] = programOf(command) === "git" ? fromGitSubcommand(argumentTexts(command)) : [];
  if (!/^(show|cat-file|diff|grep|log)$/.test(subcommand)) return [];
  const paths = args.flatMap((arg) => /^(?:-L[^:]*|[^-:\s][^:\s]*|):(?:\d:)?([^!^(/].*)$/s.exec(arg)?.[1] ?? []);
  return (folders ?? [workspace]).flatMap((folder) =>
    paths.map((path) => ({ path: `${/^\.\.?\//.test(path) ? folder : projectRoot(folder)}/${path}` })),
  );
}
