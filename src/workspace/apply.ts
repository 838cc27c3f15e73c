import { digestIn, type PathChange, type PathState, type Step } from "../contract/changes.ts";
import { sumOf } from "../contract/collections.ts";
import { attempt, reasonOf } from "../contract/errors.ts";
import { keepAttributes } from "./attributes.ts";
import { statsOf } from "./disk.ts";
import { displayPath } from "./identity.ts";
import { pauseIfBusy } from "./path-state.ts";
import { DamagedFileError } from "./replace-file.ts";
import { isAsFound, rollBack, withStaged } from "./transition.ts";
import { bytesInTree, copyTree, MAX_SHOWN_BYTES, UNDO_BUDGET_BYTES, type UndoFolder } from "./undo-folder.ts";

export interface ApplyOptions {
  readonly root: string;
  readonly copies: UndoFolder;
  /** Saves the list of changes, calls `make`, and records how that ended. */
  record(changes: readonly PathChange[], make: () => Promise<void>): Promise<void>;
  /** Turns a failure to write to the undo folder into the error to throw. */
  cannotKeep(error: unknown): Error;
}

/** Adding up the undo folder takes time, so a change of less than this is not checked against the budget. */
const NEGLIGIBLE_BYTES = 2 ** 20;

/** Makes all of a command's changes, or none. Only after a `DamagedFileError` may a part of them have been made. */
export async function applyTogether(planned: readonly Step[], options: ApplyOptions): Promise<void> {
  const { root, copies } = options;
  const { steps: fitting, keepsNewContents } = await withinBudget(planned, copies);
  const steps = await keepAttributes(root, fitting, copies);
  const changes = steps.map(({ path, before, after }) => ({ path, before, after }));
  const fail = ({ path }: Step, error: unknown): never => {
    throw new Error(`${displayPath(root, path)} could not be written (${reasonOf(error)}).`);
  };
  await withStaged(root, steps, fail, (commit) =>
    options.record(changes, async () => {
      try {
        const kept = await keepOriginals(steps, options);
        for (const step of kept) checkUntouched(step, root);
      } catch (error) {
        copies.discardAdded();
        throw error;
      }
      try {
        commit();
      } catch (error) {
        const [left] = await rollBack(root, changes, copies);
        if (!left) throw error;
        const why = `${displayPath(root, left[0])} could not be put back (${left[1]})`;
        throw new DamagedFileError(`${reasonOf(error)} Only a part of the changes was made, and ${why}.`);
      }
    }),
  );
  for (const { after, copy } of keepsNewContents ? steps : []) {
    if (copy && isShown(after)) attempt(() => copies.takeFile(copy, after));
    await pauseIfBusy();
  }
}

const sizeOf = (state: PathState): number => (state?.kind === "file" ? (state.size ?? 0) : 0);
const isShown = (state: PathState): boolean => state?.kind === "file" && sizeOf(state) <= MAX_SHOWN_BYTES;

/** Throws if the old files do not fit in the undo folder. A deleted tree gets a place there only if there is room. */
async function withinBudget(
  planned: readonly Step[],
  copies: UndoFolder,
): Promise<{ steps: Step[]; keepsNewContents: boolean }> {
  const bytesOf = (states: readonly PathState[]): number => {
    const distinct = new Map(states.map((state) => [digestIn(state), state]));
    return sumOf([...distinct.values()], (state) => (copies.has(state) ? 0 : sizeOf(state)));
  };
  let needed = bytesOf(planned.map(({ before }) => before));
  const fits = async (bytes: number): Promise<boolean> => bytes < NEGLIGIBLE_BYTES || copies.makeRoom(bytes);
  const shown = sumOf(planned, ({ after }) => (isShown(after) ? sizeOf(after) : 0));
  const keepsNewContents = await fits(needed + shown);
  if (!keepsNewContents && !(await fits(needed))) {
    throw new Error(
      `Undo would need ${Math.ceil(needed / 2 ** 20)} MB for the old files, and a conversation's copies may take only ${UNDO_BUDGET_BYTES / 2 ** 30} GB in all.`,
    );
  }
  if (keepsNewContents) needed += shown;
  const steps: Step[] = [];
  for (const step of planned) {
    const bytes = step.before?.kind === "tree" ? bytesInTree(step.before.copy) : undefined;
    const isKept = bytes !== undefined && (await fits(needed + bytes));
    if (isKept) needed += bytes;
    steps.push(isKept ? { ...step, copy: copies.copyOf(step.before) } : step);
  }
  return { steps, keepsNewContents };
}

/** Returns the steps with new stats, because a hard link to a file changes them. */
async function keepOriginals(steps: readonly Step[], { root, copies, cannotKeep }: ApplyOptions): Promise<Step[]> {
  const kept: Step[] = [];
  for (const step of steps) {
    const { path, before, found, copy } = step;
    checkUntouched(step, root);
    try {
      if (before?.kind === "file") copies.keepFile(path, before, found);
    } catch (error) {
      throw cannotKeep(error);
    }
    kept.push(before?.kind === "file" ? { ...step, found: statsOf(path) } : step);
    // On one file system, the tree is simply moved there later.
    if (before?.kind === "tree" && copy && attempt(() => copies.create().dev) !== found?.dev)
      await copyTree(path, copy).catch(() => {});
    await pauseIfBusy();
  }
  await copies.sync();
  return kept;
}

function checkUntouched(step: Step, root: string): void {
  if (!isAsFound(step)) throw new Error(`Someone else changed ${displayPath(root, step.path)} just now.`);
}
