import { dirname } from "node:path";
import { digestIn, isFolder, isSameState, type PathChange, type PathState, type Step } from "../contract/changes.ts";
import { codeOf } from "../contract/errors.ts";
import { statsOf } from "./disk.ts";
import { reasonOf } from "./locked-file.ts";
import { currentState, isRealFolder } from "./path-state.ts";
import { isAsFound, withStaged } from "./transition.ts";
import type { UndoFolder } from "./undo-folder.ts";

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
