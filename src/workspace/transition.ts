// Takes many paths from one state to another, for applying a command's changes and for undoing them. All new contents
// are written to a staging folder first. What is then left to do needs next to no time, and next to no disk space.

import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { isFolder, type Step } from "../contract/changes.ts";
import { attempt, codeOf } from "../contract/errors.ts";
import { emptyCopies, inheritingPlaces } from "./attributes.ts";
import { onDisk, statsOf } from "./disk.ts";
import { PRIVATE_FOLDER } from "./folders.ts";
import { isWithin } from "./identity.ts";
import { signatureOf } from "./locked-file.ts";
import { isRealFolder, modeOf, pauseIfBusy, piecesOf } from "./path-state.ts";
import { TEMPORARY_PREFIX, withTemporaryPath } from "./temporary.ts";
import { copyTree, removeTree } from "./undo-folder.ts";

/** Is told of a step that cannot be taken. If it throws, no further step is tried. */
export type OnFailure = (step: Step, error: unknown) => void;

/** Takes the staged steps that `isWanted` accepts. It does not yield, so no signal handler can cut in. */
type Commit = (isWanted?: (step: Step) => boolean) => void;

/** Stages the steps in a temporary folder of the workspace, and calls `use` with the function that takes them. */
export function withStaged<T>(
  root: string,
  steps: readonly Step[],
  onFailure: OnFailure,
  use: (commit: Commit) => Promise<T>,
): Promise<T> {
  return withTemporaryPath(root, async (staging) => {
    // Deleting files has to work on a full disk too.
    if (steps.some(({ before, after }) => after || before?.kind === "tree")) fs.mkdirSync(staging, PRIVATE_FOLDER);
    const withAttributes = await copyAttributes(root, steps, staging);
    const staged = new Map<Step, string>();
    try {
      for (const [index, step] of steps.entries()) {
        const place = withAttributes.get(step) ?? join(staging, String(index));
        try {
          await stage(step, place);
          staged.set(step, place);
        } catch (error) {
          onFailure(step, error);
        }
      }
      return await use((isWanted = () => true) =>
        commit(new Map([...staged].filter(([step]) => isWanted(step))), onFailure),
      );
    } finally {
      if (steps.some(({ before, after }) => before?.kind === "tree" || after?.kind === "tree"))
        await removeTree(staging);
    }
  });
}

/** Whether the path is untouched since its step was planned. Folders are left out, as their times follow their entries. */
export const isAsFound = ({ path, found }: Step): boolean =>
  found ? found.isDirectory() || signatureOf(statsOf(path)) === signatureOf(found) : !isTaken(path);

const isTaken = (path: string): boolean => statsOf(path) !== undefined && isRealFolder(dirname(path));

/** Returns the places at which files and folders have to be staged, if they are to get the right attributes. */
async function copyAttributes(root: string, steps: readonly Step[], staging: string): Promise<Map<Step, string>> {
  const kept = steps.flatMap(({ attributesFrom }) => attributesFrom ?? []);
  const files = steps.filter((it) => it.after?.kind === "file" && !it.attributesFrom && isWithin(root, it.path));
  const replaced = files.flatMap(({ path, before }) => (before?.kind === "file" ? path : []));
  const added = files.flatMap(({ path, before }) => (before?.kind === "file" ? [] : path));
  const places = new Map([
    ...(await emptyCopies(root, replaced, join(staging, "replaced"))),
    ...(await emptyCopies(dirname(kept[0] ?? ""), kept, join(staging, "kept"))),
    ...(await inheritingPlaces(added, join(staging, "added"))),
  ]);
  return new Map(
    steps.flatMap((step) => {
      const place = places.get(step.attributesFrom ?? step.path);
      return place ? [[step, place]] : [];
    }),
  );
}

async function stage({ after, found, copy = "", mtimeMs, attributesFrom }: Step, place: string): Promise<void> {
  await pauseIfBusy();
  if (after?.kind === "link") fs.symlinkSync(onDisk(after.target), place);
  else if (after?.kind === "tree" && statsOf(copy)?.dev !== statsOf(dirname(place))?.dev) await copyTree(copy, place);
  if (after?.kind !== "file") return;
  const replaced = found?.isFile() ? found : undefined;
  const descriptor = fs.openSync(place, fs.constants.O_WRONLY | fs.constants.O_CREAT | fs.constants.O_NOFOLLOW);
  try {
    for (const piece of piecesOf(copy, after.size)) {
      fs.writeFileSync(descriptor, piece);
      await pauseIfBusy();
    }
    if (replaced && !attributesFrom) attempt(() => fs.fchownSync(descriptor, replaced.uid, replaced.gid));
    const mode = after.mode ?? (replaced && modeOf(replaced));
    if (mode !== undefined) fs.fchmodSync(descriptor, mode);
    if (mtimeMs !== undefined) fs.futimesSync(descriptor, new Date(), mtimeMs / 1000);
  } finally {
    fs.closeSync(descriptor);
  }
}

function commit(staged: ReadonlyMap<Step, string>, onFailure: OnFailure): void {
  const outermostFirst = [...staged.keys()].sort((a, b) => a.path.length - b.path.length);
  const failed = new Set<Step>();
  /** For each folder that a step works in: the mode to give back to it, if it had to be made writable. */
  const entered = new Map<string, number | undefined>();
  const take = (steps: readonly Step[], act: (step: Step, place: string) => void): void => {
    for (const step of steps.filter((it) => !failed.has(it))) {
      try {
        const folder = dirname(step.path);
        if (!entered.has(folder)) entered.set(folder, enter(folder));
        act(step, staged.get(step) ?? "");
        if (isFolder(step.before) && !isFolder(step.after)) entered.delete(step.path);
      } catch (error) {
        failed.add(step);
        onFailure(step, error);
      }
    }
  };

  // A rename replaces a file or a link, but a folder and anything else have to make way for each other.
  const makesWay = ({ before, after }: Step): boolean =>
    !!before && !!after && (isFolder(before) || isFolder(after)) && before.kind !== after.kind;
  const cleared = new Set(outermostFirst.filter(makesWay).map(({ path }) => path));
  const isCleared = (path: string): boolean => cleared.has(path) || (path !== "/" && isCleared(dirname(path)));
  const removals = outermostFirst.filter((step) => (step.before && !step.after) || makesWay(step)).reverse();
  const isAddition = (step: Step): boolean => !!step.after && (!step.before || makesWay(step));
  const replacements = outermostFirst.filter((step) => step.before && step.after && !makesWay(step));
  try {
    // New entries come before all else that can wait. They may meet a full disk, and taking them back needs no room.
    take(
      removals.filter(({ path }) => isCleared(path)),
      remove,
    );
    take(outermostFirst.filter(isAddition), put);
    take(replacements, put);
    take(
      removals.filter(({ path }) => !isCleared(path)),
      remove,
    );
  } finally {
    for (const [folder, mode] of entered) if (mode !== undefined) attempt(() => fs.chmodSync(onDisk(folder), mode));
  }
  for (const step of outermostFirst.toReversed()) {
    try {
      const mode = step.after?.kind === "folder" && !failed.has(step) ? step.after.mode : undefined;
      if (mode !== undefined) fs.chmodSync(onDisk(step.path), mode);
    } catch (error) {
      onFailure(step, error);
    }
  }
}

/** Checks that no symlink leads to a folder, and lets its owner write in it. Returns its mode if that had to change. */
function enter(folder: string): number | undefined {
  const stats = statsOf(folder);
  if (!stats || !isRealFolder(folder)) throw new Error("its folder is gone");
  if (stats.mode & 0o200 || stats.uid !== process.getuid?.()) return undefined;
  fs.chmodSync(onDisk(folder), modeOf(stats) | 0o200);
  return modeOf(stats);
}

function remove({ path, before, copy }: Step, place: string): void {
  if (before?.kind === "folder") fs.rmdirSync(onDisk(path));
  else if (before?.kind !== "tree") fs.unlinkSync(onDisk(path));
  // A tree that is not moved to the undo folder goes with the staging folder.
  else if (!copy || !attempt(() => fs.renameSync(onDisk(path), copy) ?? true)) fs.renameSync(onDisk(path), place);
}

function put({ path, before, after, copy = "" }: Step, place: string): void {
  if (after?.kind === "folder") {
    if (isFolder(before)) return;
    // A folder is staged only if it has attributes to keep.
    if (statsOf(path) || !attempt(() => fs.renameSync(place, onDisk(path)) ?? true))
      fs.mkdirSync(onDisk(path), (after.mode ?? 0o777) | 0o700);
  } else if (after?.kind === "tree") fs.renameSync(statsOf(place) ? place : copy, onDisk(path));
  else {
    try {
      fs.renameSync(place, onDisk(path));
    } catch (error) {
      if (codeOf(error) !== "EXDEV") throw error;
      putAcrossMounts(place, path);
    }
  }
}

/** The path lies on a mount of its own inside the workspace, so what was staged has to be copied there first. */
function putAcrossMounts(place: string, path: string): void {
  const beside = onDisk(join(dirname(path), `${TEMPORARY_PREFIX}${process.pid}`));
  try {
    if (statsOf(place)?.isSymbolicLink()) fs.symlinkSync(fs.readlinkSync(place, "buffer"), beside);
    else fs.copyFileSync(place, beside);
    fs.renameSync(beside, onDisk(path));
  } finally {
    fs.rmSync(beside, { force: true });
  }
}
