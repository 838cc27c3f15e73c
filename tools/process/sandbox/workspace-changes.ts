// Works out what a `workspace-write` command changed, path by path. refusals.ts then decides whether that may land.

import type { Stats } from "node:fs";
import { basename, dirname, join } from "node:path";
import { foldersAbove } from "../../../src/contract/changes.ts";
import { groupBy } from "../../../src/contract/group-by.ts";
import { namesIn, statsOf } from "../../../src/workspace/disk.ts";
import { isWithin } from "../../../src/workspace/identity.ts";
import { modeOf, pauseIfBusy } from "../../../src/workspace/path-state.ts";
import { CACHE, isToolState } from "./changes.ts";
import { type HasWritten, restagedIndexes } from "./dropped.ts";
import { isSame, readLayers, type Written } from "./layer.ts";
import { ignoredAmong, trackedAmong } from "./repository.ts";
import type { EndedRun } from "./sandbox.ts";

/** One path that differs from the real disk. */
export interface Difference extends Omit<Written, "children"> {
  /** Set for a folder of dependencies or builds that is deleted whole: all that was in it. */
  readonly tree?: readonly Difference[];
}

export interface WorkspaceChanges {
  /** A deleted folder stands for all that is in it, until `withDeletedContents` has listed that. */
  readonly differences: readonly Difference[];
  /** The files that were written with the same bytes, or only given a new time. */
  readonly touched: readonly Difference[];
  /** Where the layers hold what the command wrote in caches and temporary folders, all of which is dropped. */
  readonly dropped: readonly string[];
  /** The changed files of git's own state. */
  readonly git: readonly string[];
  /** What the command left in its HOME, its temporary folders and the folders of programs. */
  readonly leftovers: readonly string[];
}

/** Folders that an install or a build makes again. Git has to ignore one too, before it is treated as such. */
const REBUILT =
  /\/(node_modules|bower_components|\.?venv|\.tox|\.nox|vendor|Pods|target|dist|build|out|coverage|__pycache__|\.(next|nuxt|svelte-kit|gradle|turbo|cache|parcel-cache|mypy_cache))(\/|$)/;
/** Outside a repository, only these names say so clearly enough. */
export const DEPENDENCIES = /\/(node_modules|bower_components|\.?venv|\.tox|\.nox)(\/|$)/;
/** A smaller folder is recorded file by file, like any other. */
const TREE_FROM = { entries: 1000, bytes: 20 * 2 ** 20 };

/** The top of the innermost repository that holds a path. */
export const repositoryOf = ({ masks }: EndedRun<unknown>, path: string): string | undefined =>
  masks.repositories.find((top) => isWithin(top, path) && top !== path);

/** The real paths of the tracked files at or below these paths. */
export async function trackedIn(run: EndedRun<unknown>, paths: readonly string[]): Promise<Set<string>> {
  const tracked = new Set<string>();
  for (const [top, own] of groupBy(paths, (path) => repositoryOf(run, path)))
    for (const path of top ? await trackedAmong(top, own) : []) tracked.add(`${top}/${path}`);
  return tracked;
}

export async function changesOf(run: EndedRun<unknown>, hasWritten: HasWritten): Promise<WorkspaceChanges> {
  const { view, masks } = run;
  const layers = new Map([...run.layers].filter(([folder]) => !isToolState(folder, view)));
  const masked = new Set(masks.files);
  const differences: Difference[] = [];
  const touched: Difference[] = [];
  const caches: Written[] = [];
  const indexes = new Map<string, string>();
  const isGits = (path: string): boolean =>
    /\/\.git(\/|$)/.test(path) || view.gitFolders.some((it) => isWithin(it, path));

  // The top of an overlay, and a folder that holds a stand-in, do not show their real modes.
  const shownModeOf = (path: string, real: Stats): number =>
    layers.has(path) ? modeOf(real) | 0o700 : modeOf(statsOf(masks.layer + path) ?? real);

  /** Notes what differs at and below a path, and returns whether anything does. */
  const visit = async (written: Written): Promise<boolean> => {
    const { children, ...entry } = written;
    const { path, upper, before, after } = entry;
    await pauseIfBusy();
    if (isGits(path) && CACHE.test(path)) return false;
    if (isCache(written) && addsAnything(written)) return !caches.push(written);
    if (isGits(path) && basename(path) === "index" && after?.isFile()) return !indexes.set(path, upper);
    if (before && after && !after.isDirectory() && isSame(upper, masked.has(path) ? masks.layer + path : path)) {
      if (!masked.has(path) && !isGits(path)) touched.push(entry);
      return false;
    }
    let holdsChanges = false;
    for (const child of children ?? []) holdsChanges = (await visit(child)) || holdsChanges;
    const isSameFolder = before?.isDirectory() && after?.isDirectory() && modeOf(after) === shownModeOf(path, before);
    const isOnlyForCaches = !before && !holdsChanges && !!children?.length;
    if (isSameFolder || isOnlyForCaches) return holdsChanges;
    differences.push(entry);
    return true;
  };
  for (const tree of await readLayers({ ...run, layers })) await visit(tree);

  // A source file is no cache, whatever its name or its folder.
  const tracked = await trackedIn(
    run,
    caches.map(({ path }) => path),
  );
  const holdsTracked = foldersAbove(tracked);
  const rescue = ({ children, ...entry }: Written): void => {
    const { path, upper, before } = entry;
    const isSource = tracked.has(path) || holdsTracked.has(path) || hasWritten(path);
    if (children) children.forEach(rescue);
    else if (before && isSource && !isSame(upper, path)) differences.push(entry);
  };
  caches.forEach(rescue);

  const isInstalled = (path: string): boolean =>
    !isWithin(view.root, path) && view.toolchains.some((folder) => isWithin(folder, path));
  const pathsWhere = (test: (path: string) => boolean): string[] => differences.map(({ path }) => path).filter(test);
  return {
    differences: differences.filter(({ path }) => !isGits(path) && !isInstalled(path)),
    touched,
    dropped: [
      ...caches.map(({ upper }) => upper),
      ...[...run.layers].flatMap(([folder, upper]) => (layers.has(folder) ? [] : upper)),
      ...(run.elsewhere ? [run.elsewhere] : []),
    ],
    git: [...pathsWhere(isGits), ...(await restagedIndexes(indexes, view.root))],
    leftovers: [...run.leftovers, ...pathsWhere(isInstalled)],
  };
}

const isCargoTarget = (path: string): boolean =>
  basename(path) === "target" && !!(statsOf(join(dirname(path), "Cargo.toml")) ?? statsOf(join(path, "CACHEDIR.TAG")));

export const isInCache = (path: string): boolean =>
  [path, ...foldersAbove([path])].some((it) => CACHE.test(it) || isCargoTarget(it));

const isCache = ({ path, upper, after }: Written): boolean =>
  CACHE.test(path) || (!!after?.isDirectory() && (isCargoTarget(path) || isCargoTarget(upper)));

/** A command that only deletes from a cache means to clean it, and that is applied. */
const addsAnything = ({ before, after, children }: Written): boolean =>
  !!after && (!before?.isDirectory() || !after.isDirectory() || !!children?.some(addsAnything));

/** Adds all that was in each folder that is gone. A large folder of dependencies or builds stays one difference. */
export async function withDeletedContents(
  differences: readonly Difference[],
  run: EndedRun<unknown>,
  hasWritten: HasWritten,
): Promise<Difference[]> {
  const isRebuilt = async (path: string, contents: readonly Difference[]): Promise<boolean> => {
    const own = path.slice(run.view.workspace.length);
    if (!REBUILT.test(own) || (contents.length < TREE_FROM.entries && bytesIn(contents) < TREE_FROM.bytes))
      return false;
    if (contents.some((it) => it.path.endsWith("/.git") || hasWritten(it.path))) return false;
    const top = repositoryOf(run, path);
    if (!top) return DEPENDENCIES.test(own) || isCargoTarget(path);
    return (await ignoredAmong(top, [path])).size > 0 && (await trackedIn(run, [path])).size === 0;
  };
  /** `mayBeTree` is false below a folder that has been looked at as a whole, so that git is asked only once. */
  const expand = async (difference: Difference, mayBeTree: boolean): Promise<Difference[]> => {
    const { path, before, after } = difference;
    if (!before?.isDirectory() || after?.isDirectory()) return [difference];
    const isCandidate = mayBeTree && !after && REBUILT.test(path.slice(run.view.workspace.length));
    const names = namesIn(path);
    if (!names) throw new Error(`${path} cannot be listed, so deleting it could not be undone.`);
    const contents: Difference[] = [];
    for (const name of names) {
      const inner = { path: `${path}/${name}`, upper: "", before: statsOf(`${path}/${name}`), after: undefined };
      for (const found of inner.before ? await expand(inner, mayBeTree && !isCandidate) : []) contents.push(found);
      await pauseIfBusy();
    }
    return isCandidate && (await isRebuilt(path, contents))
      ? [{ ...difference, tree: contents }]
      : [difference, ...contents];
  };
  const all: Difference[][] = [];
  for (const difference of differences) all.push(await expand(difference, true));
  return all.flat();
}

/** The size of the files that were at these paths. */
export const bytesIn = (differences: readonly Difference[]): number =>
  differences.reduce((sum, { before }) => sum + (before?.isFile() ? before.size : 0), 0);
