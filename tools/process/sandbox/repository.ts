import { existsSync } from "node:fs";
import { join, relative } from "node:path";
import { readTextOrEmpty } from "../../../src/workspace/disk.ts";
import { identify, isWithin } from "../../../src/workspace/identity.ts";
import { filtersOf, quietGit, recordsOf } from "../quiet-git.ts";

export interface Repository {
  readonly top: string;
  /** Holds the index. In a worktree it differs from `commonFolder`, which holds the objects and the config. */
  readonly gitFolder: string;
  readonly commonFolder: string;
}

/** The repository whose top folder this is. A `.git` file can point anywhere, so its target has to look like git's. */
export function repositoryAt(top: string): Repository | undefined {
  const pointer = /^gitdir: (.*)/.exec(readTextOrEmpty(join(top, ".git")))?.[1];
  const gitFolder = identify(top, pointer?.trim() ?? ".git").real;
  const commonFolder = identify(gitFolder, readTextOrEmpty(join(gitFolder, "commondir")).trim() || ".").real;
  const isWhole = existsSync(join(gitFolder, "HEAD")) && existsSync(join(commonFolder, "objects"));
  return isWhole ? { top, gitFolder, commonFolder } : undefined;
}

/** The tracked files at or below these real paths, from the repository's top. */
export async function trackedAmong(top: string, paths: readonly string[]): Promise<string[]> {
  if (paths.length === 0) return [];
  const wanted = new Set(paths.map((path) => relative(top, path)));
  const isWanted = (path: string): boolean =>
    wanted.has(path) || (path.includes("/") && isWanted(path.slice(0, path.lastIndexOf("/"))));
  // Git compares every file with every pathspec, so with many of them the whole list is quicker.
  const pathspecs = wanted.size <= 100 ? [...wanted].map((path) => `:(literal)${path}`) : [];
  return [...new Set(recordsOf(await quietGit(top, ["ls-files", "-z", "--", ...pathspecs])).filter(isWanted))];
}

/** Those of these real paths that git's ignore rules match, whether or not they are tracked. */
export async function ignoredAmong(top: string, paths: readonly string[]): Promise<Set<string>> {
  // The "./" keeps a name that starts with a colon from being read as a pathspec.
  const input = paths.map((path) => `.${path.slice(top.length)}`).join("\0");
  const found = await quietGit(top, ["check-ignore", "--no-index", "-z", "--stdin"], { input });
  return new Set(recordsOf(found).map((path) => top + path.slice(1)));
}

/** Those of these real paths at or below which `git status` lists something. */
export async function changedAmong(top: string, paths: readonly string[]): Promise<string[]> {
  const pathspecs = paths.slice(0, 1000).map((path) => `:(literal)${relative(top, path)}`);
  const status = ["status", "--porcelain", "-z", "--no-renames", "--ignore-submodules", "--untracked-files=all"];
  const output = await quietGit(top, [...status, "--", ...pathspecs], { filters: await filtersOf(top) });
  const listed = recordsOf(output).map((record) => join(top, record.slice(3)));
  return paths.filter((path) => listed.some((it) => isWithin(path, it)));
}
