import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Resource } from "../../../src/contract/footprint.ts";
import { shellQuoted } from "../../../src/contract/text.ts";
import { readTextOrEmpty } from "../../../src/workspace/disk.ts";
import { temporaryFolder } from "../../../src/workspace/folders.ts";
import { identify } from "../../../src/workspace/identity.ts";
import { filtersWithSubmodules, quietGit, quietGitEnvironment } from "../../process/quiet-git.ts";
import { copyIndex } from "../../process/sandbox/git-masks.ts";
import { FIND_SWITCHES, FIND_TESTS, GIT_FORMS, type HarmlessUsage, PROGRAMS } from "./allowlist.ts";
import { expandGlob, WILDCARD } from "./arguments.ts";
import { type Folders, pathFrom, targetsOfCd } from "./folders.ts";
import { argumentTexts, type SimpleCommand, type SourceEdit, withoutTimeout } from "./parse.ts";
import type { LocatedLine } from "./rule-target.ts";

type PathResource = Extract<Resource, { kind: "path" }>;

const NAMES_ONLY = /^(ls|stat|du|git (status|ls-files|log)) /;

/** Returns the paths that the line names, if it is proven to change nothing. The policy decides if they may be read. */
export function harmlessReads({ line, foldersOf, workspace }: LocatedLine): PathResource[] | undefined {
  if (!line.isPlain) return undefined;
  const reads = line.commands.map((command) => {
    const namesOnly = NAMES_ONLY.test(`${withoutTimeout(command).words.slice(0, 2).join(" ")} `) || undefined;
    return readsOf(command, foldersOf(command), workspace)?.map(
      (path): PathResource => ({ kind: "path", path, namesOnly }),
    );
  });
  return reads.every((paths) => paths !== undefined) ? reads.flat() : undefined;
}

/** Returns the paths that one command names, if it is harmless in every folder in which it may run. */
export function readsOf(timed: SimpleCommand, folders: Folders, workspace: string): string[] | undefined {
  const command = withoutTimeout(timed);
  if (command.words[0] === "cd") return command === timed ? targetsOfCd(command, folders)?.slice() : undefined;
  const words = command.args.map(({ text, pattern }) => text ?? pattern);
  if (!folders || command.assignments.length > 0 || !words.every((word) => word !== undefined)) return undefined;
  const named = pathsNamed(words);
  const countGlobs = (texts: readonly string[]): number => texts.filter((text) => text.includes(WILDCARD)).length;
  // Globs are accepted only as paths. Anywhere else, one could expand to several words with other meanings.
  if (!named || countGlobs(named) !== countGlobs(words)) return undefined;

  const paths: string[] = [];
  for (const folder of folders) {
    for (const word of named) {
      const matches = word.includes(WILDCARD) ? expandGlob(word, folder) : [word];
      // A match that starts with one of these characters would be taken for a flag, or by find for an operator.
      if (!matches || (word.includes(WILDCARD) && matches.some((path) => /^[-+(!]/.test(path)))) return undefined;
      paths.push(...matches.map((path) => pathFrom(folder, path, workspace)));
    }
  }
  return paths;
}

function pathsNamed([program = "", ...args]: readonly string[]): string[] | undefined {
  if (program === "find") return findPaths(args);
  if (program === "test" || program === "[")
    return testPaths(program === "[" && args.at(-1) === "]" ? args.slice(0, -1) : args);
  if (program !== "git") return usagePaths(PROGRAMS.get(program), args);
  const { folder, rest } = gitOptions(args);
  const paths = usagePaths(GIT_FORMS.get(rest[0] ?? ""), rest.slice(1));
  if (folder === undefined || !paths) return paths;
  // The shell expands a glob in its own folder, and not in git's.
  if (args.some((arg) => arg.includes(WILDCARD))) return undefined;
  return [folder, ...paths.map((path) => (path.startsWith("/") ? path : `${folder}/${path}`))];
}

/** Takes `--no-pager` and one `-C DIR` off git's arguments. */
function gitOptions(args: readonly string[]): { folder?: string; rest: readonly string[] } {
  const withoutPager = (list: readonly string[]): readonly string[] =>
    list[0] === "--no-pager" ? list.slice(1) : list;
  const rest = withoutPager(args);
  return rest[0] === "-C" && rest[1] ? { folder: rest[1], rest: withoutPager(rest.slice(2)) } : { rest };
}

function usagePaths(usage: HarmlessUsage | undefined, args: readonly string[]): string[] | undefined {
  if (usage?.takesAnything) return [];
  const parsed = usage && parseArguments(usage, args);
  if (!usage || !parsed) return undefined;
  const { flags, operands, lateValues } = parsed;
  if (usage.needsOneOf && !usage.needsOneOf.some((flag) => flags.has(flag))) return undefined;
  if (args.some((arg) => usage.refuses?.test(arg))) return undefined;
  const hasGlob = operands.some((operand) => operand.includes(WILDCARD));
  if (usage.maxOperands !== undefined && (hasGlob || operands.length > usage.maxOperands)) return undefined;
  if (usage.acceptsScript && !usage.acceptsScript(operands[0] ?? "")) return undefined;
  if (usage.operands === "text") return [];
  const paths = operands.slice(usage.operands === "pattern, then paths" && !flags.has("-e") ? 1 : 0);
  // Where flags end at the first operand, as on BSD, the value of a later flag is taken for a file.
  return lateValues.some((value) => value.includes(WILDCARD))
    ? undefined
    : [...paths, ...lateValues].filter((path) => path !== "-");
}

interface ParsedArguments {
  readonly flags: Set<string>;
  readonly operands: string[];
  /** The values of flags that follow an operand. */
  readonly lateValues: string[];
}

/** Returns undefined if there is a flag that the usage does not list. */
function parseArguments(usage: HarmlessUsage, args: readonly string[]): ParsedArguments | undefined {
  const { switches = "", valued = "", long = [] } = usage;
  const parsed: ParsedArguments = { flags: new Set(), operands: [], lateValues: [] };
  const { flags, operands, lateValues } = parsed;
  const rest = args.toReversed();
  for (let arg = rest.pop(); arg !== undefined; arg = rest.pop()) {
    if (arg === "--") operands.push(...rest.splice(0).reverse());
    else if (!/^-./s.test(arg)) operands.push(arg);
    else if (arg.startsWith("--")) {
      const name = arg.replace(/=.*/s, "=");
      if (!long.includes(name)) return undefined;
      flags.add(name);
    } else if (!(usage.takesCount && /^-\d+$/.test(arg))) {
      for (const [index, letter] of [...arg.slice(1)].entries()) {
        flags.add(`-${letter}`);
        if (switches.includes(letter)) continue;
        if (!valued.includes(letter)) return undefined;
        const value = index + 2 === arg.length ? rest.pop() : undefined;
        if (value !== undefined && operands.length > 0) lateValues.push(value);
        break;
      }
    }
  }
  return parsed;
}

function findPaths(args: readonly string[]): string[] | undefined {
  const first = args.findIndex((arg) => /^[-(!]/.test(arg));
  const expression = first < 0 ? [] : args.slice(first);
  for (let index = 0; index < expression.length; index++) {
    const word = expression[index] ?? "";
    if (FIND_TESTS.has(word)) index++;
    else if (!FIND_SWITCHES.has(word)) return undefined;
  }
  return args.slice(0, args.length - expression.length);
}

/** Accepts only the tests of a file's type and mode. They reveal no contents, so they may even name a secret. */
function testPaths(args: readonly string[]): string[] | undefined {
  const [flag = "", path, ...rest] = args[0] === "!" ? args.slice(1) : args;
  return /^-[defLrswx]$/.test(flag) && path !== undefined && rest.length === 0 ? [] : undefined;
}

/** Stops the git commands of a harmless line from running the repository's programs or rewriting its index. */
export interface GitGuard {
  readonly env: Readonly<Record<string, string>>;
  readonly edits: readonly SourceEdit[];
  readonly notes: readonly string[];
  release(): void;
}

/** These subcommands compare the working tree with the index, which makes git run clean filters. */
const READS_WORKING_TREE = /^(status|diff|ls-files)$/;

export async function guardGit({ line, foldersOf }: LocatedLine): Promise<GitGuard> {
  const filters = new Set<string>();
  const used = new Set<string>();
  const edits: SourceEdit[] = [];
  let copies: string | undefined;
  for (const command of line.commands.map(withoutTimeout).filter(({ words }) => words[0] === "git")) {
    const { folder = ".", rest } = gitOptions(argumentTexts(command));
    if (!READS_WORKING_TREE.test(rest[0] ?? "")) continue;
    const starts = (foldersOf(command) ?? []).map((start) =>
      identify("/", folder.startsWith("/") ? folder : `${start}/${folder}`),
    );
    const indexes: string[] = [];
    for (const { real } of starts.filter(({ isFolder }) => isFolder)) {
      const [names, places = ""] = await Promise.all([
        filtersWithSubmodules(real),
        quietGit(real, ["rev-parse", "--absolute-git-dir", "--show-toplevel"]),
      ]);
      const [gitFolder = "", top = ""] = places.split("\n");
      const attributes =
        readTextOrEmpty(join(top, ".gitattributes")) + readTextOrEmpty(join(gitFolder, "info/attributes"));
      for (const name of names) filters.add(name);
      for (const name of names) if (top && attributes.includes(`filter=${name}`)) used.add(name);
      if (top && existsSync(join(gitFolder, "index"))) indexes.push(gitFolder);
    }
    // Unlike the others, `git diff` refreshes the index even when it is told to take no optional locks.
    if (rest[0] !== "diff" || !command.node) continue;
    const [gitFolder, other] = new Set(indexes);
    let prefix = `GIT_CONFIG_PARAMETERS="$GIT_CONFIG_PARAMETERS 'diff.autoRefreshIndex=false'" `;
    if (gitFolder && !other) {
      copies ??= mkdtempSync(join(temporaryFolder(), "parallel-agent-"));
      const copy = copyIndex(gitFolder, mkdtempSync(join(copies, "git")));
      // While the lock file exists, git writes neither the copy nor the shared part of a split index.
      writeFileSync(`${copy}.lock`, "");
      prefix = `GIT_INDEX_FILE=${shellQuoted(copy)} `;
    }
    edits.push({ from: command.node.pos, to: command.node.pos, text: prefix });
  }
  return {
    env: quietGitEnvironment([...filters]),
    edits,
    notes: [...used].map(
      (name) => `[Git's ${name} filter was not run, so a file that uses it may be listed although it is unchanged.]`,
    ),
    release: () => void (copies && rmSync(copies, { recursive: true, force: true })),
  };
}
