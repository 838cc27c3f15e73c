// Reads what a command left in the upper layers of its overlays. Checks and `workspace-write` commands both start here.

import { opendirSync, readlinkSync, type Stats } from "node:fs";
import { basename, dirname, join } from "node:path";
import { attempt } from "../../../src/contract/errors.ts";
import { namesIn, onDisk, statsOf } from "../../../src/workspace/disk.ts";
import { chunksOf } from "../../../src/workspace/file-chunks.ts";
import { isWithin } from "../../../src/workspace/identity.ts";
import { modeOf, pauseIfBusy } from "../../../src/workspace/path-state.ts";
import { quietGit } from "../quiet-git.ts";
import { decodedPath, filesAt, isWithinAny, pathsIn } from "./paths.ts";
import { repositoryAt } from "./repository.ts";
import type { EndedRun, SandboxView } from "./types.ts";

/** Matches the caches that tools keep beside the code, and the files that git writes even when it only reads. */
export const CACHE = new RegExp(
  [
    /\/node_modules\/\.(cache|vite|vite-temp|vitest|tmp)$/,
    /\/(__pycache__|\.(pytest|mypy|ruff)_cache|\.hypothesis|\.turbo|\.parcel-cache|\.nyc_output|htmlcov)$/,
    /\/\.(eslint|stylelint|prettier)cache$|\.tsbuildinfo$|\/\.coverage(\.[^/]*)?$|\/\.?venv\/\.lock$/,
    /\/target\/(CACHEDIR\.TAG|\.rustc_info\.json|tmp|([\w.-]+\/)?(debug|release)\/(deps|build|incremental|examples|\.[\w-]+|[^/]+\.d))$/,
    /\/\.git\/(.*\/)?(objects|lfs|index\.lock|sharedindex\.\w+)$/,
  ]
    .map(({ source }) => source)
    .join("|"),
);
/** Package managers unpack, lock and log in their own folders as they work. */
const TOOL_STATE =
  /\/\.(cargo|rustup|m2|gradle|npm|yarn|volta|nuget|dotnet|java|pki|cache|conda|matplotlib)$|\/\.cargo\/(registry|git)$|\/\.(m2|gradle|cache)\/|\/(go\/pkg|\.config\/(go|configstore)|\.local\/(state|share\/(mise|pnpm|uv)))$/;
/** Matches names that programs generate at random. No later call can depend on such a file. */
const TEMPORARY_NAME =
  /^(tmp[\w.]{6,}|\..*|(pytest-of|hsperfdata|go-build|jest|v8-compile-cache|node-compile-cache|tsx-).*|(.*[-._])?(?=[\w-]*[A-Z])(?=[\w-]*[a-z\d])[\w-]{6,}|.*[-._](?=[a-z]*\d)[a-z\d]{6}|.*\d{6,}.*)$/;

/** A path that a command wrote or deleted, or a folder above one. */
export interface Difference {
  readonly path: string;
  /** Where the layer holds the path. */
  readonly upper: string;
  /** What the real disk has at the path now. */
  readonly before: Stats | undefined;
  /** What the command left there. It is undefined if the command deleted the path. */
  readonly after: Stats | undefined;
  /** What was written in a folder. It is undefined for anything else, and for a folder that cannot be listed. */
  readonly children?: Difference[];
  /** Set for a folder of dependencies or builds that is deleted whole: all that was in it. */
  readonly tree?: readonly Difference[];
}

export interface Changes {
  /** A deleted folder stands for all that is in it. */
  readonly differences: Difference[];
  /** The files that were written with the same bytes, or only given a new time. */
  readonly touched: Difference[];
  /** The caches that the command wrote to. Nothing in them is among the others. */
  readonly caches: Difference[];
  /** What the command left in its HOME and its temporary folders. */
  readonly leftovers: string[];
}

export const pathsOf = (differences: readonly Difference[]): string[] => differences.map(({ path }) => path);

/** An overlay marks a deletion with a character device. */
export const isWhiteout = (stats: Stats | undefined): boolean => !!stats?.isCharacterDevice();

/** Whether a layer holds only what programs keep for themselves, so that its changes are dropped in silence. */
export const isToolState = (folder: string, view: SandboxView): boolean =>
  [view.cacheHome, ...view.packageCaches, ...view.buildCaches].includes(folder) ||
  (view.toolchains.includes(folder) && TOOL_STATE.test(folder));

/** Returns a tree for each layer but those of tools' state. */
async function readLayers(run: EndedRun, isSkipped?: (folder: string) => boolean): Promise<Difference[]> {
  // Only an extended attribute marks a folder that was removed and made again, and Node cannot read it. So for each
  // folder we pick a real entry that its layer lacks, and later check whether the command could still see that.
  const samples = new Map<string, { upper: string; children: Difference[] }>();
  const read = async (path: string, upper: string, before: Stats | undefined): Promise<Difference> => {
    const stats = statsOf(upper);
    const after = isWhiteout(stats) ? undefined : stats;
    const isOpen = after?.isDirectory() && (after.mode & 0o500) === 0o500 && !isSkipped?.(path);
    const names = isOpen ? namesIn(upper) : undefined;
    if (!names) return { path, upper, before, after };
    const children: Difference[] = [];
    for (const name of names) {
      // Where the real path is no folder, looking below it could follow a symlink.
      const real = before?.isDirectory() ? statsOf(`${path}/${name}`) : undefined;
      const child = await read(`${path}/${name}`, `${upper}/${name}`, real);
      if (child.before || child.after) children.push(child);
      await pauseIfBusy();
    }
    // A folder that someone else has made meanwhile cannot have been removed by the command.
    const mayBeRemade = before?.isDirectory() && before.birthtimeMs <= run.startedAt && !run.layers.has(path);
    const sample = mayBeRemade ? firstEntryBeside(path, new Set(names)) : undefined;
    if (sample !== undefined) samples.set(`${path}/${sample}`, { upper, children });
    return { path, upper, before, after, children };
  };

  const trees: Difference[] = [];
  for (const [folder, upper] of run.layers)
    if (!isToolState(folder, run.view)) trees.push(await read(folder, upper, statsOf(folder)));
  for (const sample of samples.size > 0 ? await run.missingAmong([...samples.keys()]) : []) {
    // Someone else has just deleted the sample, so its absence says nothing.
    if (!statsOf(sample)) return readLayers(run, isSkipped);
    const { upper, children = [] } = samples.get(sample) ?? {};
    const inLayer = new Set(pathsOf(children));
    for (const path of pathsIn(dirname(sample)).filter((it) => !inLayer.has(it)))
      children.push({ path, upper: `${upper}/${basename(path)}`, before: statsOf(path), after: undefined });
  }
  return trees;
}

/** A folder may have very many entries, so this reads no more of them than it must. */
function firstEntryBeside(path: string, names: ReadonlySet<string>): string | undefined {
  const folder = attempt(() => opendirSync(onDisk(path), { encoding: "latin1" }));
  try {
    let entry = folder?.readSync();
    while (entry && names.has(decodedPath(entry.name))) entry = folder?.readSync();
    return entry ? decodedPath(entry.name) : undefined;
  } finally {
    folder?.closeSync();
  }
}

/** Compares what a command wrote with what it was shown. The folders that `isSkipped` accepts are not entered. */
export async function changesIn(
  run: EndedRun,
  isCache: (written: Difference) => boolean,
  isSkipped?: (folder: string) => boolean,
): Promise<Changes> {
  const { layers, masks } = run;
  const changes: Changes = { differences: [], touched: [], caches: [], leftovers: leftoversOf(run) };
  const masked = new Set(masks.files);
  // The top of an overlay, and a folder that holds a stand-in, do not show their real modes.
  const shownModeOf = (path: string, real: Stats): number =>
    layers.has(path) ? modeOf(real) | 0o700 : modeOf(statsOf(masks.layer + path) ?? real);

  const visit = async (written: Difference): Promise<void> => {
    const { path, upper, before, after, children } = written;
    await pauseIfBusy();
    if (isCache(written)) changes.caches.push(written);
    else if (children && after) {
      const countBefore = changes.differences.length;
      for (const child of children) await visit(child);
      const isSameFolder = before?.isDirectory() && modeOf(after) === shownModeOf(path, before);
      // A new folder is no change if all that is in it is dropped.
      const isOnlyForCaches = !before && children.length > 0 && changes.differences.length === countBefore;
      if (!isSameFolder && !isOnlyForCaches) changes.differences.push(written);
    } else if (await isRefreshedIndex(written, run)) return;
    else if (before && isSame(upper, masked.has(path) ? masks.layer + path : path)) changes.touched.push(written);
    else changes.differences.push(written);
  };
  for (const tree of await readLayers(run, isSkipped)) await visit(tree);
  return changes;
}

/** Git rewrites its index with other bytes even if nothing was staged, so the entries are compared. */
async function isRefreshedIndex({ path, upper, after }: Difference, { masks, view }: EndedRun): Promise<boolean> {
  if (basename(path) !== "index" || !after?.isFile() || !statsOf(join(path, "../HEAD"))) return false;
  // A project can bring a folder that only looks like git's, with a config that git must not read outside the sandbox.
  const known = [...view.gitFolders, ...masks.repositories.flatMap((top) => repositoryAt(top)?.commonFolder ?? [])];
  if (!path.includes("/.git/") && !isWithinAny(known, path)) return false;
  const entriesIn = (index: string): Promise<string | undefined> =>
    quietGit(view.root, ["ls-files", "-z", "--stage"], { env: { GIT_DIR: dirname(path), GIT_INDEX_FILE: index } });
  const [original, rewritten] = await Promise.all([path, upper].map(entriesIn));
  return original !== undefined && original === rewritten;
}

/** Whether two files, or two symlinks, have the same mode and contents. */
export function isSame(upper: string, original: string): boolean {
  const [a, b] = [statsOf(upper), statsOf(original)];
  if (!a || !b || a.mode !== b.mode || a.size !== b.size || !(a.isFile() || a.isSymbolicLink())) return false;
  const targetOf = (path: string): string => readlinkSync(onDisk(path), "latin1");
  return attempt(() => (a.isFile() ? haveSameBytes(upper, original) : targetOf(upper) === targetOf(original))) ?? false;
}

function haveSameBytes(first: string, second: string): boolean {
  const others = chunksOf(onDisk(second));
  try {
    for (const chunk of chunksOf(onDisk(first))) if (!others.next().value?.equals(chunk)) return false;
    return true;
  } finally {
    others.return(undefined);
  }
}

/** The files that a command left in its HOME and its temporary folders, apart from caches and generated names. */
function leftoversOf({ elsewhere, provided, view: { home, root } }: EndedRun): string[] {
  if (!elsewhere) return [];
  const asSeen = (stored: string): string => stored.slice(elsewhere.length) || "/";
  const isDisposable = (folder: string): boolean =>
    TOOL_STATE.test(folder) || (/^(\/var)?\/tmp$/.test(dirname(folder)) && TEMPORARY_NAME.test(basename(folder)));
  const matters = (folder: string): boolean =>
    isWithin(folder, home) || isWithin(folder, root) || !isDisposable(folder);
  const files = filesAt(elsewhere, (folder) => matters(asSeen(folder))).map(asSeen);
  return files.filter((path) => !provided.includes(path) && !/^\/tmp\/(tmp|\.|[^/]*\.lock$)/.test(path));
}
