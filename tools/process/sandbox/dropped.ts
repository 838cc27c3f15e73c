// Says how much each of a check's dropped changes matters.

import { join } from "node:path";
import { foldersAbove } from "../../../src/contract/changes.ts";
import type { DroppedFile } from "../../../src/contract/footprint.ts";
import { statsOf } from "../../../src/workspace/disk.ts";
import { isWithin } from "../../../src/workspace/identity.ts";
import { isSourceCode } from "../../../src/workspace/secrets.ts";
import { CACHE, changesIn, type Difference, isSame, pathsOf } from "./changes.ts";
import { filesAt, holdsFile, isWithinAny } from "./paths.ts";
import { ignoredAmong, repositoryAt, topOf, trackedAmong } from "./repository.ts";
import type { EndedRun, HasWritten } from "./types.ts";
import { isInstalled } from "./view.ts";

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
