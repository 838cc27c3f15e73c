import { relative, resolve } from "node:path";
import { shellQuoted } from "../../../src/contract/text.ts";
import { exactPattern, type Mention, type RuleTarget } from "../../../src/contract/tool.ts";
import { projectRoot } from "../../../src/workspace/project.ts";
import type { ProtectedPaths } from "../../../src/workspace/protected-paths.ts";
import { PROGRAMS } from "./allowlist.ts";
import { expandGlob, type ShellArgument } from "./arguments.ts";
import { leavesWorkspace, type Place, pathFrom, targetsOfCd } from "./folders.ts";
import { readsOf } from "./harmless.ts";
import { hazardsOf } from "./hazards.ts";
import {
  type CommandLine,
  commandFrom,
  evidentCommands,
  possibleCommands,
  type SimpleCommand,
  withoutTimeout,
} from "./parse.ts";

/** Splits a line into the texts that rules such as `shell(npm test*)` are matched against, one for each command. */
export function ruleTarget(line: CommandLine, protectedPaths: ProtectedPaths): RuleTarget {
  const deniable = line.commands.flatMap((it) => [ruleTextOf(it), ...possibleCommands(it).flatMap(bareTextsOf)]);
  const needed = line.isPlain ? line.commands.filter(needsRule) : [];
  const allow = needed.map((command) => {
    const hazards = evidentCommands(command).flatMap((it) => hazardsOf(it, protectedPaths));
    const untimed = withoutTimeout(command);
    const suggest = suggestedPattern(untimed, hazards);
    return { text: ruleTextOf(command), shorter: ruleTextOf(untimed), hazards: [...new Set(hazards)], suggest };
  });
  return { allow, deny: [line.source.trim(), ...deniable] };
}

/** Neither a `cd` within the workspace nor the `tail -20` after an allowed command needs a rule of its own. */
function needsRule(command: SimpleCommand): boolean {
  if (command.words[0] === "cd") return targetsOfCd(command)?.some((it) => leavesWorkspace(it, command)) ?? true;
  const reads = readsOf({ ...command, folders: [command.workspace] });
  return reads?.length !== 0 || command.args.some(({ pattern }) => pattern);
}

const CHECKERS =
  "vitest|jest|mocha|eslint|prettier|tsc|biome (?:check|lint|format|ci)|playwright test|pytest|ruff (?:check|format)|mypy|pyright|black|isort|flake8|unittest";
const SCRIPTS = String.raw`(?:test|lint|build|check|format|typecheck)(?::[\w:.-]+)?`;

/**
 * The starts of commands that say what will happen, whatever follows apart from hazards. A start must leave open neither
 * the program, as `npx *` would, nor what it does, as `./deploy.sh *` would.
 */
const KNOWN_STARTS = new RegExp(
  `^(?:${[
    "git (?:add|commit|push|pull|fetch|checkout -b|checkout|switch|restore --staged|stash|merge|cherry-pick|revert|tag|branch|mv|diff|log|show|blame|status)",
    `(?:npm|pnpm|yarn|bun) (?:test|run ${SCRIPTS}|ci|view|audit|outdated)`,
    `(?:pnpm|yarn) ${SCRIPTS}`,
    "cargo (?:test|build|check|clippy|fmt|doc)",
    "go (?:test|build|vet|fmt|mod tidy|mod download)",
    "dotnet (?:test|format)",
    String.raw`(?:(?:npx|pnpm exec|pnpm|yarn|bunx|uv run|poetry run|python[\d.]* -m) )?(?:${CHECKERS})`,
    "gh (?:pr|issue|run|release|repo) (?:view|list|status|diff|checks|watch)",
    "gh (?:pr|issue) (?:create|edit|comment)",
    "docker (?:compose )?(?:ps|logs|images|inspect)",
    "kubectl (?:get|describe|logs)",
    "gofmt|mkdir|ps|lsof|pgrep",
  ].join("|")})(?: (?:--check|--write|--fix|-w))?(?= |$)`,
);
/** These flags make a command do less, so a rule that left one out would cover more than was shown. */
const ONLY_LOOKS = /^(--(check|diff|dry-run|verify-no-changes|list|collect-only|noEmit|ff-only).*|-[lnc]|list|show)$/;

/** The pattern that "always allow" offers: a well-known start with a wildcard, or else the command's exact words. */
function suggestedPattern(command: SimpleCommand, hazards: readonly string[]): string {
  const text = ruleTextOf({ ...command, assignments: [] });
  const start = KNOWN_STARTS.exec(text)?.[0] ?? "";
  const onlyReads =
    /^(git (diff|log|show|blame|status)|gh \w+ (?!create|edit|comment)|docker|kubectl|ps|lsof|pgrep)/.test(start);
  const restraints = onlyReads ? [] : command.args.map(({ typed }) => typed).filter((word) => ONLY_LOOKS.test(word));
  const isWide = start !== "" && [...hazards, ...restraints].every((word) => start.split(" ").includes(word));
  return exactPattern([...command.assignments, isWide ? start : text].join(" ")) + (isWide ? " *" : "");
}

/** A here-document counts as a last argument, so only a rule that ends in a wildcard, or quotes it, covers it. */
function ruleTextOf({ assignments, args, documents }: SimpleCommand): string {
  const hereStrings = documents.map((text) => `<<< ${shellQuoted(text)}`);
  return [...assignments, ...args.map(({ typed }) => typed), ...hereStrings].join(" ");
}

/** The command without quotes, the program's folder or git's own options, so that those cannot evade a deny rule. */
function bareTextsOf({ program, words: [path = ""], texts, gitTexts, folders = [] }: SimpleCommand): string[] {
  // A script's path is also spelt from the project's root, so that a rule for `./deploy.sh` denies `../deploy.sh`.
  const paths = path.includes("/") ? folders.map((it) => relative(projectRoot(it), resolve(it, path))) : [];
  const spellings = paths.flatMap((it) => [it, `./${it}`]).map((it) => [it, ...texts].join(" "));
  return [[program, ...(program === "git" ? gitTexts : texts)].join(" "), ...spellings];
}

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
