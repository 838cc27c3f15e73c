// Takes many paths from one state to another, for applying a command's changes and for undoing them. All new contents
// are written to a staging folder first. What is then left to do needs next to no time, and next to no disk space.

import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { digestIn, isFolder, isSameState, type PathChange, type PathState, type Step } from "../contract/changes.ts";
import { attempt, codeOf, reasonOf, succeeds } from "../contract/errors.ts";
import { stagingPlaces } from "./attributes.ts";
import { onDisk, signatureOf, statsOf } from "./disk.ts";
import { PRIVATE_FOLDER } from "./folders.ts";
import { upwardFrom } from "./identity.ts";
import { currentState, isRealFolder, modeOf, pauseIfBusy, piecesOf } from "./path-state.ts";
import { TEMPORARY_PREFIX, withTemporaryPath } from "./temporary.ts";
import { copyTree, removeTree, type UndoFolder } from "./undo-folder.ts";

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
    const places = await stagingPlaces(root, steps, staging);
    const staged = new Map<Step, string>();
    try {
      for (const [index, step] of steps.entries()) {
        const place = places.get(step.attributesFrom ?? step.path) ?? join(staging, String(index));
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
  const take = (step: Step, act: () => void): void => {
    try {
      if (!failed.has(step)) act();
    } catch (error) {
      failed.add(step);
      onFailure(step, error);
    }
  };
  /** For each folder that a step works in: the mode to give back to it, if it had to be made writable. */
  const entered = new Map<string, number | undefined>();
  try {
    for (const [step, move] of movesFor(outermostFirst)) {
      take(step, () => {
        const folder = dirname(step.path);
        if (!entered.has(folder)) entered.set(folder, enter(folder));
        move(step, staged.get(step) ?? "");
        if (isFolder(step.before) && !isFolder(step.after)) entered.delete(step.path);
      });
    }
  } finally {
    for (const [folder, mode] of entered) if (mode !== undefined) attempt(() => fs.chmodSync(onDisk(folder), mode));
  }
  for (const step of outermostFirst.toReversed()) {
    const mode = step.after?.kind === "folder" ? step.after.mode : undefined;
    if (mode !== undefined) take(step, () => fs.chmodSync(onDisk(step.path), mode));
  }
}

/** New entries come before all else that can wait. They may meet a full disk, and taking them back needs no room. */
function movesFor(outermostFirst: readonly Step[]): (readonly [Step, typeof put])[] {
  // A rename replaces a file or a link, but a folder and anything else have to make way for each other.
  const makesWay = ({ before, after }: Step): boolean =>
    !!before && !!after && (isFolder(before) || isFolder(after)) && before.kind !== after.kind;
  const cleared = new Set(outermostFirst.filter(makesWay).map(({ path }) => path));
  const isInTheWay = ({ path }: Step): boolean => upwardFrom(path).some((it) => cleared.has(it));
  const removals = outermostFirst.filter((step) => (step.before && !step.after) || makesWay(step)).reverse();
  const additions = outermostFirst.filter((step) => (!step.before && step.after) || makesWay(step));
  const replacements = outermostFirst.filter((step) => step.before && step.after && !makesWay(step));
  return [
    ...removals.filter(isInTheWay).map((step) => [step, remove] as const),
    ...[...additions, ...replacements].map((step) => [step, put] as const),
    ...removals.filter((step) => !isInTheWay(step)).map((step) => [step, remove] as const),
  ];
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
  else if (!copy || !succeeds(() => fs.renameSync(onDisk(path), copy))) fs.renameSync(onDisk(path), place);
}

function put({ path, before, after, copy = "" }: Step, place: string): void {
  if (after?.kind === "folder") {
    if (isFolder(before)) return;
    // A folder is staged only if it has attributes to keep.
    if (statsOf(path) || !succeeds(() => fs.renameSync(place, onDisk(path))))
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

export const CHANGED_SINCE = "something else has changed it since";
export const MISSING_COPY = "its saved copy is missing or damaged";

/** The step that takes a path from whatever it is now back to the state `to`. */
export async function stepBack(path: string, to: PathState, copies: UndoFolder): Promise<Step> {
  const found = isRealFolder(dirname(path)) ? statsOf(path) : undefined;
  const attributesFrom = to && "attributes" in to && to.attributes ? copies.attributesAt(to.attributes) : undefined;
  return { path, before: await currentState(path), after: to, found, copy: copies.copyOf(to), attributesFrom };
}

/** Whether a path can be in this state while a change, or its undo, is only partly made. */
export function isOnTheWay(state: PathState, { before, after }: PathChange): boolean {
  if (isSameState(state, before) || isSameState(state, after)) return true;
  // A folder gets its mode last, and a path is empty for a moment when a folder and a file change places.
  if (isFolder(state)) return isFolder(before) !== isFolder(after);
  return state === null && isFolder(before) !== isFolder(after);
}

/** Takes as many of the steps as it can. Returns the reason for each path that it had to leave. */
export async function takeStepsBack(root: string, steps: readonly Step[]): Promise<Map<string, string>> {
  const left = new Map<string, string>();
  if (steps.length === 0) return left;
  const onFailure = ({ path, after }: Step, error: unknown): void => {
    // A folder that the change made stays if it holds anything else by now.
    if (after !== null || codeOf(error) !== "ENOTEMPTY") left.set(path, reasonOf(error));
  };
  try {
    await withStaged(root, steps, onFailure, async (commit) =>
      commit((step) => {
        if (!isAsFound(step)) left.set(step.path, CHANGED_SINCE);
        return !left.has(step.path);
      }),
    );
  } catch (error) {
    for (const { path } of steps) left.set(path, reasonOf(error));
  }
  return left;
}

/**
 * Takes back whatever part of a list of changes has been made. A path that is in neither of its two states belongs to
 * someone else by now, and stays as it is. Returns the reason for each path that could not be taken back.
 */
export async function rollBack(
  root: string,
  changes: readonly PathChange[],
  copies: UndoFolder,
): Promise<Map<string, string>> {
  const steps: Step[] = [];
  const left = new Map<string, string>();
  for (const change of changes) {
    const { path, before } = change;
    copies.unlinkFrom(path, before);
    const step = await stepBack(path, before, copies).catch(() => undefined);
    if (!step || isSameState(step.before, before) || !isOnTheWay(step.before, change)) continue;
    const hasCopy = before?.kind === "tree" ? copies.has(before) : !digestIn(before) || (await copies.isIntact(before));
    if (hasCopy) steps.push(step);
    else left.set(path, MISSING_COPY);
  }
  return new Map([...left, ...(await takeStepsBack(root, steps))]);
}
