// A file or folder has more than its contents and its mode: an owner, an ACL and extended attributes. Node has no call
// for the last two, so `cp` puts them on an empty file or folder, which is later filled and renamed into its place.

import { execFile } from "node:child_process";
import { chmodSync, mkdirSync, renameSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { promisify } from "node:util";
import { digestIn, type PathState, type Step } from "../contract/changes.ts";
import { groupBy } from "../contract/collections.ts";
import { succeeds } from "../contract/errors.ts";
import { onDisk, statsOf } from "./disk.ts";
import { PRIVATE_FOLDER } from "./folders.ts";
import { displayPath, isWithin } from "./identity.ts";
import { isRealFolder, modeOf, pauseIfBusy } from "./path-state.ts";
import { randomWord, withTemporaryPath } from "./temporary.ts";
import { removeTree, type UndoFolder } from "./undo-folder.ts";

const PATHS_PER_COMMAND = 1000;
const FLAGS = ["-R", "--attributes-only", "--preserve=mode,ownership,xattr", "--no-dereference", "--parents"];

/**
 * Returns the places at which files and folders have to be staged, if they are to get the right attributes. The key is
 * a step's `attributesFrom`, or else its path.
 */
export async function stagingPlaces(
  root: string,
  steps: readonly Step[],
  staging: string,
): Promise<Map<string, string>> {
  const kept = steps.flatMap(({ attributesFrom }) => attributesFrom ?? []);
  const files = steps.filter((it) => it.after?.kind === "file" && !it.attributesFrom && isWithin(root, it.path));
  const replaced = files.flatMap(({ path, before }) => (before?.kind === "file" ? path : []));
  const added = files.flatMap(({ path, before }) => (before?.kind === "file" ? [] : path));
  return new Map([
    ...(await emptyCopies(root, replaced, join(staging, "replaced"))),
    ...(await emptyCopies(dirname(kept[0] ?? ""), kept, join(staging, "kept"))),
    ...(await inheritingPlaces(added, join(staging, "added"))),
  ]);
}

/**
 * Copies these paths, which lie below `top`, to the same places below `folder`, with empty files. Returns the place of
 * each copy. Where `cp` cannot do this, as with BusyBox, there are none.
 */
async function emptyCopies(top: string, paths: readonly string[], folder: string): Promise<Map<string, string>> {
  const places = new Map(paths.map((path) => [path, join(folder, displayPath(top, path))]));
  const outermost = paths.filter((path) => !places.has(dirname(path)) && path.isWellFormed());
  const parents = new Set(outermost.map((path) => dirname(join(folder, displayPath(top, path)))));
  // Folders that `cp` made would copy the modes of the real ones, which may be read-only.
  for (const parent of parents) mkdirSync(parent, { recursive: true });
  for (let start = 0; start < outermost.length; start += PATHS_PER_COMMAND) {
    const names = outermost.slice(start, start + PATHS_PER_COMMAND).map((path) => displayPath(top, path));
    await promisify(execFile)("/bin/cp", [...FLAGS, "-t", folder, "--", ...names], { cwd: top }).catch(() => {});
  }
  for (const parent of parents) for (let it = parent; it !== folder; it = dirname(it)) chmodSync(it, PRIVATE_FOLDER);
  for (const [path, place] of [...places].sort(([a], [b]) => a.length - b.length)) {
    const stats = statsOf(place);
    if (!stats) places.delete(path);
    const needed = stats?.isDirectory() ? 0o700 : 0o600;
    if (stats && (stats.mode & needed) !== needed) chmodSync(onDisk(place), modeOf(stats) | needed);
  }
  return places;
}

/**
 * A new file inherits the default ACL and the group of the folder in which it is made. This returns a place below
 * `folder` for each of these new files, at which it inherits what it would at its own path.
 */
async function inheritingPlaces(paths: readonly string[], folder: string): Promise<Map<string, string>> {
  const nearestFolder = (path: string): string =>
    statsOf(dirname(path))?.isDirectory() && isRealFolder(dirname(path)) ? dirname(path) : nearestFolder(dirname(path));
  const places = new Map<string, string>();
  for (const [index, [parent, own]] of [...groupBy(paths, nearestFolder)].entries()) {
    const heir = `${folder}-${index}`;
    await withTemporaryPath(parent, async (made) => {
      mkdirSync(made, PRIVATE_FOLDER);
      renameSync(made, heir);
      for (const [number, path] of own.entries()) places.set(path, join(heir, String(number)));
    }).catch(() => {});
  }
  return places;
}

const hasAttributes = (state: PathState) => state?.kind === "file" || state?.kind === "folder";

/**
 * Keeps the attributes of all that these steps take away in the undo folder. In the steps that it returns, `before`
 * names them for undo, and a file or folder that was moved gets those that it had at its old path.
 */
export async function keepAttributes(root: string, steps: readonly Step[], copies: UndoFolder): Promise<Step[]> {
  const origins = originsOf(steps);
  const paths = steps
    .filter(({ path, before, after }) => hasAttributes(before) && (before.kind !== after?.kind || origins.has(path)))
    .map(({ path }) => path);
  if (paths.length === 0) return [...steps];
  const names = new Map<string, string>();
  const batch = `${Date.now()}-${randomWord()}`;
  const folder = copies.attributesAt(batch);
  try {
    copies.create();
    const places = await emptyCopies(root, paths, folder);
    // The innermost go first, so that each folder is empty by its turn.
    for (const [index, [path, place]] of [...places].sort(([a], [b]) => b.length - a.length).entries()) {
      const name = `${batch}-${index}`;
      if (succeeds(() => renameSync(onDisk(place), copies.attributesAt(name)))) names.set(path, name);
      await pauseIfBusy();
    }
  } catch {
    // If the undo folder cannot be written, keeping the contents fails next, and says why.
  }
  await removeTree(folder);
  return steps.map((step) => {
    const [own, moved] = [names.get(step.path), names.get(origins.get(step.path) ?? "")];
    return {
      ...step,
      before: own && hasAttributes(step.before) ? { ...step.before, attributes: own } : step.before,
      attributesFrom: moved && copies.attributesAt(moved),
    };
  });
}

/** An overlay shows a move as a deletion and a new file. This pairs them again, and maps each new path to its old one. */
function originsOf(steps: readonly Step[]): Map<string, string> {
  const origins = new Map<string, string>();
  const sorted = steps.toSorted((a, b) => (a.path < b.path ? -1 : 1));
  const gone = new Set(sorted.filter(({ before, after }) => before?.kind === "file" && after?.kind !== "file"));
  const pairBy = (keyOf: (path: string, digest: unknown, time: unknown) => string, candidates: Step[]): void => {
    const byKey = groupBy([...gone], ({ path, before, found }) => keyOf(path, digestIn(before), found?.mtimeMs));
    for (const { path, after, mtimeMs } of candidates) {
      const origin = origins.has(path) ? undefined : byKey.get(keyOf(path, digestIn(after), mtimeMs))?.shift();
      if (origin && gone.delete(origin)) origins.set(path, origin.path);
    }
  };
  const written = sorted.filter(({ after }) => after?.kind === "file");
  // A move keeps a file's contents and its time. A file that was also edited is known only by its name.
  pairBy((path, digest, time) => `${digest} ${time} ${basename(path)}`, written);
  pairBy((_, digest, time) => `${digest} ${time}`, written);
  pairBy(
    (path) => basename(path),
    written.filter(({ before }) => !before),
  );

  const folders = (side: "before" | "after"): Set<string> =>
    new Set(steps.flatMap((it) => (it[side]?.kind === "folder" && it.before?.kind !== it.after?.kind ? it.path : [])));
  const [removed, made] = [folders("before"), folders("after")];
  // A folder went where its files went. The loop also visits the pairs that it adds.
  for (const [to, from] of origins)
    if (removed.has(dirname(from)) && made.delete(dirname(to))) origins.set(dirname(to), dirname(from));
  return origins;
}
