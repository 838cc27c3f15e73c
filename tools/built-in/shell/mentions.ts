import type { Mention } from "../../../src/contract/tool.ts";
import { projectRoot } from "../../../src/workspace/project.ts";
import { PROGRAMS } from "./allowlist.ts";
import { expandGlob, type ShellArgument } from "./arguments.ts";
import { type Place, pathFrom } from "./folders.ts";
import { type CommandLine, commandFrom, evidentCommands, possibleCommands, type SimpleCommand } from "./parse.ts";
import { ruleTextOf } from "./rule-target.ts";

/** The first operand of these programs is not a path but a pattern or a script, such as jq's `.key`. */
const PATTERN_FIRST = new Set(["grep", "egrep", "rg", "sed", "awk", "jq", "yq"]);
const TAKES_FOLDERS = new Set(["cp", "rsync", "scp", "tar", "zip", "diff", "find", "tree", "cd"]);
const ONLY_NAMES = /^(test|\[|git check-ignore) /;
/** The value of these flags is a pattern, most often of files to leave out. */
const TAKES_PATTERN = /^(--(exclude|ignore|glob|include)[\w-]*|--grep|-[gI]|-i?(path|name))$/;
const HOME = /^"?(\$HOME|\$\{HOME\}|~)"?(?=\/|$)/;

/**
 * Guesses which words of a line name files that it reads. The guess may only be used to ask or deny more. Rules need a
 * `generous` one, which expands globs. The sandbox does not, because a secret that a glob matches is hidden there anyway.
 */
export function mentionsIn({ commands, inputs, workspace }: CommandLine, generous: boolean): Mention[] {
  const anywhere = { workspace, folders: [...new Set(commands.flatMap(({ folders }) => folders ?? workspace))] };
  const ofInputs = inputs.flatMap((input) => mentionsOf(input, anywhere, true, generous)).map(({ path }) => ({ path }));
  const ofCommands = commands.flatMap((outer) => {
    const by = ruleTextOf(outer);
    const inner = generous ? possibleCommands(outer) : evidentCommands(outer);
    return inner.flatMap((command) => operandMentions(command, generous)).map((mention) => ({ ...mention, by }));
  });
  return [...ofInputs, ...ofCommands];
}

function operandMentions(command: SimpleCommand, generous: boolean): Mention[] {
  const { program, args, words } = command;
  // `git grep` takes its arguments as grep does.
  if (words[0] === "git" && words[1] === "grep")
    return [...operandMentions(commandFrom(command, 1), generous), ...revisionPaths(command)];
  const usage = PROGRAMS.get(program);
  if (usage?.operands === "text" || ONLY_NAMES.test(args.map(({ typed }) => typed).join(" "))) return [];
  const takesPaths = usage !== undefined || PATTERN_FIRST.has(program) || TAKES_FOLDERS.has(program);
  const isSearch = /^(e?grep|rg)$/.test(program);
  const operands = args.flatMap((arg, index): ShellArgument[] => {
    const whole = arg.text ?? arg.typed;
    const [, flag = words[index - 1] ?? "", path = whole] = /^(--[\w-]+)=(.*)/s.exec(whole) ?? [];
    const isSearchValue = isSearch && /^(-[ABCemtT]|--(regexp|type))$/.test(flag);
    if (index === 0 || /^(-|$)/.test(path) || isSearchValue || TAKES_PATTERN.test(flag)) return [];
    return [path === whole ? arg : { text: arg.text && path, typed: path }];
  });
  const named = operands.slice(PATTERN_FIRST.has(program) && !(isSearch && words.includes("-e")) ? 1 : 0);
  return [...named.flatMap((arg) => mentionsOf(arg, command, takesPaths, generous)), ...revisionPaths(command)];
}

function mentionsOf(arg: ShellArgument, place: Place, takesPaths: boolean, expandsGlobs: boolean): Mention[] {
  const { text, pattern, typed } = arg;
  const { folders, workspace } = place;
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
function revisionPaths({ gitTexts, workspace, folders = [workspace] }: SimpleCommand): Mention[] {
  const [subcommand = "", ...args] = gitTexts;
  if (!/^(show|cat-file|diff|grep|log)$/.test(subcommand)) return [];
  const paths = args.flatMap((arg) => /^(?:-L[^:]*|[^-:\s][^:\s]*|):(?:\d:)?([^!^(/].*)$/s.exec(arg)?.[1] ?? []);
  return folders.flatMap((folder) =>
    paths.map((path) => ({ path: `${/^\.\.?\//.test(path) ? folder : projectRoot(folder)}/${path}` })),
  );
}
