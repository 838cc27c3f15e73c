import { existsSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Resource } from "../../../src/contract/footprint.ts";
import { shellQuoted } from "../../../src/contract/text.ts";
import { readTextOrEmpty } from "../../../src/workspace/disk.ts";
import { leadsToFolder } from "../../../src/workspace/files.ts";
import { temporaryFolder } from "../../../src/workspace/folders.ts";
import { filtersWithSubmodules, quietGit, quietGitEnvironment } from "../../process/quiet-git.ts";
import { copyIndex } from "../../process/sandbox/repository.ts";
import { gitOptions, pathsNamed } from "./allowlist.ts";
import { expandGlob, isGlob } from "./arguments.ts";
import { pathFrom, realPathsOf, targetsOfCd } from "./folders.ts";
import { type CommandLine, type SimpleCommand, type SourceEdit, withoutTimeout } from "./parse.ts";

const NAMES_ONLY = /^(ls|stat|du|git (status|ls-files|log)) /;

/** Returns the paths that the line names, if it is proven to change nothing. The policy decides if they may be read. */
export function harmlessReads({ isPlain, commands }: CommandLine): Resource[] | undefined {
  if (!isPlain) return undefined;
  const reads = commands.map((command) => {
    const namesOnly = NAMES_ONLY.test(`${withoutTimeout(command).words.slice(0, 2).join(" ")} `) || undefined;
    return readsOf(command)?.map((path): Resource => ({ kind: "path", path, namesOnly }));
  });
  return reads.every((paths) => paths !== undefined) ? reads.flat() : undefined;
}

/** Returns the paths that one command names, if it is harmless in every folder in which it may run. */
export function readsOf(command: SimpleCommand): readonly string[] | undefined {
  if (command.words[0] === "cd") return targetsOfCd(command);
  const { args, assignments, folders, workspace } = withoutTimeout(command);
  const words = args.map(({ text, pattern }) => text ?? pattern);
  if (!folders || assignments.length > 0 || !words.every((word) => word !== undefined)) return undefined;
  const named = pathsNamed(words);
  // Globs are accepted only as paths. Anywhere else, one could expand to several words with other meanings.
  if (named?.filter(isGlob).length !== words.filter(isGlob).length) return undefined;

  const paths: string[] = [];
  for (const folder of folders) {
    for (const word of named) {
      const matches = isGlob(word) ? expandGlob(word, folder) : [word];
      // A match that starts with one of these characters would be taken for a flag, or by find for an operator.
      if (!matches || (isGlob(word) && matches.some((path) => /^[-+(!]/.test(path)))) return undefined;
      paths.push(...matches.map((path) => pathFrom(folder, path, workspace)));
    }
  }
  return paths;
}

/** Stops the git commands of a harmless line from running the repository's programs or rewriting its index. */
interface GitGuard {
  readonly env: Readonly<Record<string, string>>;
  readonly edits: readonly SourceEdit[];
  readonly notes: readonly string[];
  release(): void;
}

/** These subcommands compare the working tree with the index, which makes git run clean filters. */
const READS_WORKING_TREE = /^(status|diff|ls-files)$/;

export async function guardGit(line: CommandLine): Promise<GitGuard> {
  const filters = new Set<string>();
  const used = new Set<string>();
  const edits: SourceEdit[] = [];
  let copies: string | undefined;
  for (const command of line.commands.map(withoutTimeout)) {
    const { folder = ".", rest } = gitOptions(command.texts);
    if (command.words[0] !== "git" || !READS_WORKING_TREE.test(rest[0] ?? "")) continue;
    const indexes: string[] = [];
    for (const real of command.folders ? realPathsOf(folder, command).filter(leadsToFolder) : []) {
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
    if (rest[0] !== "diff") continue;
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
