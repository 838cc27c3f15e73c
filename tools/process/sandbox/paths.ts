import { chmodSync, mkdirSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { nameFrom, namesIn, onDisk, statsOf } from "../../../src/workspace/disk.ts";
import { PRIVATE_FOLDER } from "../../../src/workspace/folders.ts";
import { identify, isWithin } from "../../../src/workspace/identity.ts";

export const realOf = (path: string): string => identify("/", path).real;

export const isWithinAny = (folders: readonly string[], path: string): boolean =>
  folders.some((folder) => isWithin(folder, path));

/** Like `isWithinAny`, for a large set. */
export const isAtOrBelow = (paths: ReadonlySet<string>, path: string): boolean =>
  paths.has(path) || (path !== dirname(path) && isAtOrBelow(paths, dirname(path)));

export const isFolderAt = (path: string): boolean => !!statsOf(path)?.isDirectory();

export const pathsIn = (folder: string): string[] => (namesIn(folder) ?? []).map((name) => join(folder, name));

/** Lists the files, links and special files at or below a path, in the folders that `enters` accepts. */
export const filesAt = (path: string, enters: (folder: string) => boolean = () => true): string[] =>
  isFolderAt(path) ? (enters(path) ? pathsIn(path) : []).flatMap((inner) => filesAt(inner, enters)) : [path];

export const holdsFile = (path: string, isWanted: (file: string) => boolean = () => true): boolean =>
  isFolderAt(path) ? pathsIn(path).some((inner) => holdsFile(inner, isWanted)) : isWanted(path);

/** A fingerprint that changes whenever one of these files is written, replaced, linked or removed. */
export const stampOf = (paths: readonly string[]): string =>
  JSON.stringify([paths, paths.map(statsOf).map((stats) => [stats?.ino, stats?.size, stats?.ctimeMs])]);

/** Decodes a path that was read as Latin-1 name by name, as a walk of its folders would. */
export const decodedPath = (latin1: string): string =>
  latin1.replace(/[^/]+/g, (name) => nameFrom(Buffer.from(name, "latin1")));

/**
 * Makes the folders from `layer` down to `folder`, with the modes that they have below `model`, since an overlay shows
 * the mode of its top layer. A symlink that a command has left on the way is not followed.
 */
export function makeFolders(layer: string, folder: string, model: string): void {
  if (folder !== layer) makeFolders(layer, dirname(folder), model);
  if (isFolderAt(folder)) return;
  rmSync(onDisk(folder), { force: true });
  mkdirSync(onDisk(folder), { recursive: true, mode: PRIVATE_FOLDER });
  chmodSync(onDisk(folder), (statsOf(model + folder.slice(layer.length))?.mode ?? 0o755) | 0o700);
}
