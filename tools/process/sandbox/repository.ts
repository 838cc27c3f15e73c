import { copyFileSync, existsSync, statSync, utimesSync } from "node:fs";
import { join, relative, resolve } from "node:path";
import { groupBy } from "../../../src/contract/collections.ts";
import { readTextOrEmpty } from "../../../src/workspace/disk.ts";
import { identify, isWithin } from "../../../src/workspace/identity.ts";
import { filtersOf, quietGit, recordsOf } from "../quiet-git.ts";
import { isAtOrBelow } from "./paths.ts";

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

/** Which of these top folders, listed innermost first, holds a path. A repository's own top belongs to the next one. */
export const topOf = (tops: readonly string[], path: string): string | undefined =>
  tops.find((top) => isWithin(top, path) && path !== top && path !== `${top}/`);

/** Turns a question for one repository into one about real paths in any of several. */
function inRepositories(ask: (top: string, paths: string[]) => Promise<string[]>) {
  return async (tops: readonly string[], paths: readonly string[]): Promise<Set<string>> => {
    const found = new Set<string>();
    for (const [top, own] of groupBy(paths, (path) => topOf(tops, path)))
      for (const path of top ? await ask(top, own) : []) found.add(path);
    return found;
  };
}

const pathspecs = (top: string, paths: string[]): string[] => paths.map((path) => `:(literal)${relative(top, path)}`);

/** The tracked files at or below these paths. */
export const trackedAmong = inRepositories(async (top, paths) => {
  const wanted = new Set(paths.map((path) => resolve(path)));
  // Git compares every file with every pathspec, so with many of them the whole list is quicker.
  const listed = await quietGit(top, ["ls-files", "-z", "--", ...(wanted.size <= 100 ? pathspecs(top, paths) : [])]);
  return recordsOf(listed).flatMap((path) => (isAtOrBelow(wanted, `${top}/${path}`) ? `${top}/${path}` : []));
});

/** Those of these paths that git's ignore rules match, whether or not they are tracked. */
export const ignoredAmong = inRepositories(async (top, paths) => {
  // The "./" keeps a name that starts with a colon from being read as a pathspec.
  const input = paths.map((path) => `.${path.slice(top.length)}`).join("\0");
  const found = await quietGit(top, ["check-ignore", "--no-index", "-z", "--stdin"], { input });
  return recordsOf(found).map((path) => top + path.slice(1));
});

/** Those of these paths at or below which `git status` lists something. */
export async function changedAmong(top: string, paths: string[]): Promise<string[]> {
  const status = ["status", "--porcelain", "-z", "--no-renames", "--ignore-submodules", "--untracked-files=all"];
  const args = [...status, "--", ...pathspecs(top, paths.slice(0, 1000))];
  const output = await quietGit(top, args, { filters: await filtersOf(top) });
  const listed = recordsOf(output).map((record) => join(top, record.slice(3)));
  return paths.filter((path) => listed.some((it) => isWithin(path, it)));
}

/** Copies the index with its modification time, which git uses to find files that changed as the index was written. */
export function copyIndex(gitFolder: string, folder: string): string {
  const [index, copy] = [join(gitFolder, "index"), join(folder, "index")];
  const { atime, mtimeMs } = statSync(index);
  copyFileSync(index, copy);
  utimesSync(copy, atime, Math.floor(mtimeMs / 1000));
  return copy;
}
