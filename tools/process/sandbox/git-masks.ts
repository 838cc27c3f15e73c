import { copyFileSync, existsSync, mkdtempSync, readFileSync, rmSync, statSync, utimesSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { entriesOf, readTextOrEmpty, statsOf } from "../../../src/workspace/disk.ts";
import { expandBraces } from "../../../src/workspace/glob.ts";
import { identify } from "../../../src/workspace/identity.ts";
import {
  PUBLIC_NAMES,
  SECRET_FOLDERS,
  SECRET_NAMES,
  SECRET_PLACES,
  SOURCE_NAMES,
} from "../../../src/workspace/secret-names.ts";
import { isExampleOrFixture } from "../../../src/workspace/secrets.ts";
import { filtersOf, quietGit } from "../quiet-git.ts";
import { withoutGitCredentials, withoutUrlCredentials } from "./credentials.ts";
import { blobMasks, type GitHistory } from "./git-history.ts";
import { type Repository, trackedAmong } from "./repository.ts";

export interface GitMasks {
  /** The secrets that are committed as examples or fixtures, and so are shown after all. */
  readonly fixtures: readonly string[];
  /** What the command gets in place of some of git's own files. */
  readonly replaced: ReadonlyMap<string, string | Buffer>;
  /** The repository has credentials or committed secrets, so it cannot be shown as it is. */
  readonly holdsSecrets: boolean;
}

/** A fingerprint of git's files, which changes whenever the repository's masks may need an update. */
export function gitStamp({ gitFolder, commonFolder }: Repository): string {
  const files = [
    ...["index", "HEAD", "logs/HEAD", "FETCH_HEAD", "config.worktree"].map((name) => join(gitFolder, name)),
    ...["config", "packed-refs", "info/attributes", "refs/heads", "logs/refs/stash", "modules", "worktrees"].map(
      (name) => join(commonFolder, name),
    ),
  ];
  return files
    .map(statsOf)
    .map((it) => `${it?.ino} ${it?.size} ${it?.ctimeMs}`)
    .join();
}

/**
 * Builds the files that keep git working when paths are hidden, and that stop it from printing those paths. `mayShow`
 * says whether a hidden path may be shown if it turns out to be a committed fixture.
 */
export async function gitMasksFor(
  repository: Repository,
  history: GitHistory,
  hidden: readonly string[],
  mayShow: (real: string) => boolean,
  scratch: string,
): Promise<GitMasks> {
  const { top, gitFolder, commonFolder } = repository;
  const tracked = await trackedAmong(top, hidden);
  const isFixture = (path: string): boolean => isExampleOrFixture(path) && mayShow(join(top, path));
  const [fixtures, committed] = [tracked.filter(isFixture), tracked.filter((path) => !isFixture(path))];

  const replaced = new Map<string, string | Buffer>(cleanedFiles(commonFolder));
  const holdsSecrets = replaced.size > 0 || committed.length > 0 || history.secrets.size > 0;
  const secretPaths = new Set([...committed, ...[...history.secrets.values()].flatMap((paths) => [...paths])]);
  const attributes = join(commonFolder, "info/attributes");
  const lines = [
    ...(history.isPartial ? SECRET_ATTRIBUTES : []),
    // A file that no longer holds a key keeps its diffs. They show the placeholder as its old version.
    ...[...secretPaths]
      .filter((path) => tracked.includes(path) || !statsOf(join(top, path)))
      .map((path) => `${attributePattern(path)} -diff`),
    ...fixtures.map((path) => `${attributePattern(path)} !diff`),
  ];
  replaced.set(attributes, `${readTextOrEmpty(attributes)}\n${lines.join("\n")}\n`);
  if (committed.length > 0) replaced.set(join(gitFolder, "index"), await indexSkipping(repository, committed, scratch));
  for (const [path, content] of blobMasks(repository, [...history.secrets.keys()])) replaced.set(path, content);
  // A folder in the mask layer would cover a symlink, such as that of `objects` to a shared store.
  const inRealFolders = [...replaced].map(
    ([path, it]) => [join(identify("/", dirname(path)).real, basename(path)), it] as const,
  );
  return { fixtures: fixtures.map((path) => join(top, path)), replaced: new Map(inRealFolders), holdsSecrets };
}

/** For the commits that have not been searched, these keep secrets out of diffs by their names alone. */
export const SECRET_ATTRIBUTES = [
  ...SECRET_FOLDERS.map((folder) => `**/${folder}/** -diff`),
  ...SECRET_FOLDERS.flatMap((folder) => SOURCE_NAMES.map((name) => `**/${folder}/**/${name} !diff`)),
  ...SECRET_NAMES.map((name) => `${name} -diff`),
  ...PUBLIC_NAMES.map((name) => `${name} !diff`),
  ...SECRET_PLACES.flatMap((place) => [`**/${place} -diff`, `**/${place}/** -diff`]),
].flatMap(expandBraces);

/** Builds a gitattributes pattern that matches exactly this path, whatever characters it has. */
function attributePattern(path: string): string {
  const escaped = `/${path}`.replace(/[\\*?[]/g, "\\$&");
  return `"${escaped.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;
}

/** Copies the index and marks these files skip-worktree. Their placeholders would otherwise show as changes. */
async function indexSkipping(
  { top, gitFolder }: Repository,
  paths: readonly string[],
  scratch: string,
): Promise<Buffer> {
  const folder = mkdtempSync(join(scratch, "index-"));
  try {
    const copy = copyIndex(gitFolder, folder);
    const options = { input: paths.join("\0"), env: { GIT_INDEX_FILE: copy }, filters: await filtersOf(top) };
    await quietGit(top, ["update-index", "--no-split-index", "--skip-worktree", "-z", "--stdin"], options);
    return readFileSync(copy);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** Copies the index with its modification time, which git uses to find files that changed as the index was written. */
export function copyIndex(gitFolder: string, folder: string): string {
  const [index, copy] = [join(gitFolder, "index"), join(folder, "index")];
  const { atime, mtimeMs } = statSync(index);
  copyFileSync(index, copy);
  utimesSync(copy, atime, Math.floor(mtimeMs / 1000));
  return copy;
}

/** Yields git's configs and logs with their credentials removed, including those of submodules and worktrees. */
function* cleanedFiles(gitFolder: string): Generator<[string, string]> {
  const search = function* (folder: string, isLogs: boolean): Generator<[string, string]> {
    for (const entry of entriesOf(folder) ?? []) {
      const path = join(folder, entry.name);
      const isGitsOwn = existsSync(join(folder, "HEAD")) && !isLogs;
      if (entry.type.isDirectory()) {
        if (!isGitsOwn || ["logs", "modules", "worktrees"].includes(entry.name))
          yield* search(path, isLogs || (isGitsOwn && entry.name === "logs"));
      } else if (isLogs || /^(config|FETCH_HEAD$|.*credentials)/.test(entry.name)) {
        const text = readTextOrEmpty(path);
        const cleaned =
          !isLogs && entry.name.startsWith("config") ? withoutGitCredentials(text) : withoutUrlCredentials(text);
        // The target of a symlink may be out of view.
        if (cleaned !== text || (text !== "" && !entry.type.isFile())) yield [path, cleaned];
      }
    }
  };
  yield* search(gitFolder, false);
}
