import { accessSync, type Stats, statSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { attempt, codeOf, succeeds } from "../contract/errors.ts";
import { replaceFile } from "./replace-file.ts";

/** The largest file that is held in memory whole, to be edited, previewed and kept for undo. */
export const MAX_EDITABLE_BYTES = 32 * 2 ** 20;

/**
 * Returns a regular file's stats, or undefined if it is absent. It throws for anything else, since a FIFO would block.
 */
export function statFile(real: string, name: string): Stats | undefined {
  const stats = statPath(real, name);
  if (!stats || stats.isFile()) return stats;
  if (stats.isDirectory()) throw new Error(`${name} is a folder. Use search_files with this path to list its files.`);
  throw new Error(`${name} is a pipe, socket or device, not a regular file. Use shell if it must be read or written.`);
}

export function statPath(real: string, name: string): Stats | undefined {
  try {
    return statSync(real);
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    if (codeOf(error) !== "ENOTDIR") throw error;
    throw new Error(
      `${name} leads nowhere: a folder in it is really a file, or its symlinks form a loop. Check the path.`,
    );
  }
}

export async function readWhole(real: string, name: string): Promise<Buffer | undefined> {
  const stats = statFile(real, name);
  if (!stats) return undefined;
  if (stats.size > MAX_EDITABLE_BYTES) {
    const megabytes = Math.ceil(stats.size / 2 ** 20);
    throw new Error(`${name} is ${megabytes} MB, and file tools change files of up to 32 MB. Use shell for this one.`);
  }
  return readFile(real);
}

/** Refuses new contents that the file tools could afterwards neither read whole nor undo. */
export function checkEditableSize(bytes: number, name: string): void {
  if (bytes <= MAX_EDITABLE_BYTES) return;
  throw new Error(`This would make ${name} larger than 32 MB, the limit of the file tools. Use shell for this change.`);
}

/** Writes a file whose former contents do not matter. To change a file that others may write too, use `withLockedFile`. */
export function writeWhole(real: string, bytes: Buffer, newMode?: number): Promise<void> {
  return replaceFile(real, (put) => put(bytes), { newMode });
}

/** Whether the user has all of these rights to a path, such as `constants.X_OK`. */
export const canAccess = (path: string, rights: number): boolean => succeeds(() => accessSync(path, rights));

export const isFile = (path: string): boolean => attempt(() => statSync(path).isFile()) ?? false;

export const leadsToFolder = (path: string): boolean => attempt(() => statSync(path).isDirectory()) ?? false;
