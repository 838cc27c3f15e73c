// Says how much each of a check's dropped changes matters, and writes the notes on them and on hidden files.

import { basename, join } from "node:path";
import { foldersAbove } from "../../../src/contract/changes.ts";
import type { DroppedFile } from "../../../src/contract/footprint.ts";
import { groupBy } from "../../../src/contract/group-by.ts";
import { namesWithin } from "../../../src/contract/text.ts";
import { statsOf } from "../../../src/workspace/disk.ts";
import { displayPath, isWithin } from "../../../src/workspace/identity.ts";
import { isSourceCode } from "../../../src/workspace/secrets.ts";
import { CACHE, changesIn, type Difference, isSame, pathsOf } from "./changes.ts";
import { filesAt, holdsFile, isWithinAny } from "./paths.ts";
import { ignoredAmong, repositoryAt, topOf, trackedAmong } from "./repository.ts";
import type { EndedRun, HasWritten, HiddenFile } from "./types.ts";
import { isInstalled } from "./view.ts";

const MAX_NAMED = 20;

export const RAN_IN_SANDBOX =
  '[This ran in the sandbox: no lasting writes, no network, no daemons or jobs, no secrets, little of HOME. If it failed for that, send it again with access "write", or "remote-read" if it only asks the network.]';

/** A check fails for these changes, and for no others. */
export const failsCheck = ({ kind }: DroppedFile): boolean => kind === "source" || kind === "git";

/** `touchedSources` is also set if a source file got its old contents back. A folder's path ends in a slash. */
export async function sortChanges(
  run: EndedRun,
  hasWritten: HasWritten,
): Promise<{ dropped: DroppedFile[]; caches: Difference[]; touchedSources: boolean }> {
  const { view, masks } = run;
  const isCache = (path: string): boolean => CACHE.test(path);
  const found = await changesIn(run, ({ path }) => isCache(path), isCache);
  const changes = found.differences.filter(isWorthNaming).map(withSlash);
  const written = found.caches.map(withSlash);
  const touched = [...pathsOf(found.touched), ...patchedCrates(run)];

  const all = [...pathsOf(changes), ...pathsOf(written), ...touched];
  const tops = all.length > 0 ? await ownRepositories(masks.repositories) : [];
  const gitFolders = tops.flatMap((top) => repositoryAt(top) ?? []).flatMap((it) => [it.gitFolder, it.commonFolder]);
  const isGits = (path: string): boolean => isWithinAny(gitFolders, path) || isWithinAny(view.gitFolders, path);
  const outsideGit = all.filter((path) => !isGits(path));
  const [tracked, ignored] = await Promise.all([trackedAmong(tops, outsideGit), ignoredAmong(tops, outsideGit)]);
  const trackedFolders = foldersAbove(tracked);
  const holdsTracked = (path: string): boolean => tracked.has(path) || trackedFolders.has(path.slice(0, -1));

  const isSource = (existing: string): boolean => {
    if (!isInstalled(existing, view)) return !topOf(tops, existing) || tracked.has(existing) || hasWritten(existing);
    // Tools keep their own state in their installations, so only the code there counts.
    return !existing.endsWith("/") && (isSourceCode(existing) || !!((statsOf(existing)?.mode ?? 0) & 0o100));
  };
  const kindOf = ({ path, before, after }: Difference): DroppedFile["kind"] => {
    if (isGits(path)) return "git";
    const removesFolder = before?.isDirectory() && !after?.isDirectory();
    if ((before && isSource(path)) || (removesFolder && (holdsTracked(path) || holdsFile(path, hasWritten))))
      return "source";
    if (isInstalled(path, view)) return "elsewhere";
    // Git lists no empty folder.
    return ignored.has(path) || (path.endsWith("/") && after) ? "ignored" : "untracked";
  };
  const changedSourcesIn = ({ path, upper, after }: Difference): string[] =>
    (holdsTracked(path) ? [...tracked] : []).filter((file) => {
      if (!isWithin(path, file)) return false;
      const copy = file === path ? upper : join(upper, file.slice(path.length));
      return !after || (!!statsOf(copy) && !isSame(copy, file));
    });

  const caches = written.filter(({ path }) => !isGits(path));
  const dropped = [
    ...changes.map((change) => ({ path: change.path, kind: kindOf(change) })),
    ...caches.flatMap(changedSourcesIn).map((path) => ({ path, kind: "source" as const })),
    ...caches.map(({ path }) => ({ path, kind: "cache" as const })),
    ...found.leftovers.map((path) => ({ path, kind: "elsewhere" as const })),
  ];
  // A compiler also reads untracked files, and generated code that git ignores.
  const mayBeCompiled = (path: string): boolean =>
    isSource(path) || path.endsWith(".rs") || !(ignored.has(path) || isGits(path) || isInstalled(path, view));
  const rewritten = [...touched, ...pathsOf(changes.filter(({ before, after }) => before && after))];
  return { dropped, caches, touchedSources: dropped.some(failsCheck) || rewritten.some(mayBeCompiled) };
}

/** Sockets and pipes do not count, nor the owner's rights to a folder. A new folder is named only if it is empty. */
function isWorthNaming({ before, after, children }: Difference): boolean {
  if (!after || !children) return !after?.isSocket() && !after?.isFIFO();
  return before ? (before.mode | 0o700) !== (after.mode | 0o700) : children.length === 0;
}

const withSlash = (change: Difference): Difference =>
  change.before?.isDirectory() || change.after?.isDirectory() ? { ...change, path: `${change.path}/` } : change;

/** The downloaded Rust sources that a command wrote to. Cargo assumes that those never change. */
function patchedCrates({ layers, view }: EndedRun): string[] {
  return [...layers].flatMap(([folder, upper]) => {
    const original = (copy: string): string => folder + copy.slice(upper.length);
    const copies = view.packageCaches.includes(folder) ? filesAt(upper, (it) => !!statsOf(original(it))) : [];
    return copies.map(original).filter((path) => path.endsWith(".rs") && statsOf(path));
  });
}

/** Leaves out the repositories that an outer one ignores, such as those that a build or a test has made. */
async function ownRepositories(innermostFirst: readonly string[]): Promise<string[]> {
  const own: string[] = [];
  for (const top of innermostFirst.toReversed()) if ((await ignoredAmong(own, [top])).size === 0) own.unshift(top);
  return own;
}

/** Says which changes the sandbox dropped. `again` says how to make them for real. */
export function droppedNotes(dropped: readonly DroppedFile[], workspace: string, again: string): string[] {
  const list = (isWanted: (file: DroppedFile) => boolean): string => {
    const paths = dropped.filter(isWanted).map(({ path }) => path);
    return listOf(byFolder(paths, workspace), workspace);
  };
  const elsewhere = list(({ kind }) => kind === "elsewhere");
  const others = list(({ kind }) => kind === "untracked" || kind === "ignored");
  const sources = list(failsCheck);
  return [
    elsewhere && `[The sandbox dropped what it wrote outside the workspace: ${elsewhere}.]`,
    others &&
      `[The sandbox dropped its changes to ignored or untracked files, so no other call has seen them: ${others}.${sources ? "" : ` ${again}`}]`,
    sources && `[It ran in the sandbox, but changed files. These changes were dropped: ${sources}. ${again}]`,
  ].filter(Boolean);
}

/** Sorts the paths. In a long list, one entry stands for all the files of a crowded folder at the workspace's top. */
function byFolder(paths: readonly string[], workspace: string): string[] {
  if (paths.length <= MAX_NAMED) return paths.toSorted();
  const folderOf = (path: string): string =>
    (isWithin(workspace, path) && path.slice(0, path.indexOf("/", workspace.length + 1) + 1)) || path;
  const groups = [...groupBy(paths.toSorted(), folderOf)];
  return groups.flatMap(([top, files]) => (files.length > MAX_NAMED / 2 ? `${top} (${files.length} files)` : files));
}

/** Names the hidden files that matter to a result. `failure` is the output of a command that failed. */
export function hiddenNotes(
  hidden: readonly HiddenFile[],
  { workspace, hasWritten, failure }: { workspace: string; hasWritten: HasWritten; failure?: string },
): string[] {
  const unnamed = new Set(hidden);
  const take = (isWanted: (file: HiddenFile) => boolean): string => {
    const taken = [...unnamed].filter(isWanted);
    for (const file of taken) unnamed.delete(file);
    const paths = likeliestFirst(taken, failure).map(({ path }) => path);
    return listOf(paths, workspace);
  };
  // A test runner silently skips a hidden file.
  const code = take(({ isCode }) => isCode);
  const changed = take(({ path, isChanged }) => isChanged || holdsFile(path, hasWritten));
  const needed = take((file) => failure !== undefined && mayExplain(file, failure));
  return [
    code && `[The sandbox hid these source files as secrets, so their code did not run: ${code}.]`,
    changed &&
      `[These files have changed, but the sandbox hides them, so neither git nor any other program here saw their changes: ${changed}.]`,
    needed && `[The sandbox hid these files, which the command may have needed: ${needed}.]`,
  ].filter(Boolean);
}

const isNamedIn = (output: string, { path }: HiddenFile): boolean => output.includes(basename(path));

/** Whether a hidden file may be why a command failed with this output. */
export const mayExplain = (file: HiddenFile, output: string): boolean => file.isOwn || isNamedIn(output, file);

/** The files that the output names come first, and then those nearest to the top. */
export function likeliestFirst(files: readonly HiddenFile[], output = ""): HiddenFile[] {
  const rank = (file: HiddenFile): number => (isNamedIn(output, file) ? 0 : file.path.split("/").length);
  return files.toSorted((a, b) => rank(a) - rank(b));
}

export function listOf(paths: readonly string[], workspace: string): string {
  const names = paths.map((path) => displayPath(workspace, path));
  return namesWithin(names, MAX_NAMED);
}
