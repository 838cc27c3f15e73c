import { execFile } from "node:child_process";
import { constants, copyFileSync, linkSync, mkdirSync, renameSync, rmSync, type Stats, statSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { promisify } from "node:util";
import { digestIn, type PathChange, type PathState, type ReadableChange } from "../contract/changes.ts";
import { sumOf } from "../contract/collections.ts";
import { attempt, succeeds } from "../contract/errors.ts";
import { digestOf } from "./digest.ts";
import { namesIn, onDisk, statsOf } from "./disk.ts";
import { MAX_EDITABLE_BYTES } from "./files.ts";
import { PRIVATE_FOLDER } from "./folders.ts";
import { stateOf } from "./path-state.ts";
import { randomWord } from "./temporary.ts";

/** The copies of one conversation may take this much room. */
export const UNDO_BUDGET_BYTES = 2 * 2 ** 30;
/** Undo needs only a file's former contents. The new ones are kept for diffs, up to this size. */
export const MAX_SHOWN_BYTES = 2 ** 20;

const run = promisify(execFile);

const TREE_NAME = /^tree-\d+-[0-9a-z]+-(\d+)$/;

/** The name for the copy of a whole folder. It holds the time and the size, by which such copies are given up. */
export const treeName = (bytes: number): string => `tree-${Date.now()}-${randomWord()}-${bytes}`;
export const isTreeName = (name: string): boolean => TREE_NAME.test(name);
export const bytesInTree = (name: string): number => Number(TREE_NAME.exec(name)?.[1] ?? 0);

/** A conversation's copies of the files that it changed. A file's copy is named by its digest. */
export class UndoFolder {
  readonly path: string;
  /** The copies that this object has added. */
  readonly #added = new Set<string>();
  #needsSync = false;

  constructor(path: string) {
    this.path = path;
  }

  /** Where the copy of a file or a tree is, if there is one. */
  copyOf(state: PathState): string | undefined {
    if (state?.kind === "tree") return join(this.path, state.copy);
    return state?.kind === "file" ? join(this.path, state.digest) : undefined;
  }

  /** Where the empty file or folder of this name is, which holds the attributes of one that was deleted. */
  attributesAt(name: string): string {
    return join(this.path, "attributes", name);
  }

  has(state: PathState): boolean {
    const stats = statsOf(this.copyOf(state) ?? "");
    // A copy that is still a hard link to a file in the workspace would change with that file.
    return stats !== undefined && (stats.isDirectory() || stats.nlink === 1);
  }

  /** Whether a file's copy is there, and still has the right contents. */
  async isIntact(state: PathState): Promise<boolean> {
    const copy = this.copyOf(state) ?? "";
    return digestIn(await stateOf(copy, statsOf(copy)).catch(() => null)) === digestIn(state);
  }

  /** Gives up the oldest trees until `needed` more bytes fit in the budget. If they cannot fit, it gives up none. */
  async makeRoom(needed: number): Promise<boolean> {
    const names = (namesIn(this.path) ?? []).sort();
    const trees = names.filter(isTreeName);
    const sizeOf = (name: string): number => (isTreeName(name) ? 0 : (statsOf(join(this.path, name))?.size ?? 0));
    const withoutTrees = UNDO_BUDGET_BYTES - needed - sumOf(names, sizeOf);
    if (withoutTrees < 0) return false;
    let free = withoutTrees - sumOf(trees, bytesInTree);
    for (const name of trees) {
      if (free >= 0) break;
      await removeTree(join(this.path, name));
      free += bytesInTree(name);
    }
    return true;
  }

  /** Makes the folder if it does not exist, and returns its stats. */
  create(): Stats {
    mkdirSync(this.path, { recursive: true, mode: PRIVATE_FOLDER });
    return statSync(this.path);
  }

  /** Keeps a file that is about to be replaced or deleted. A hard link does that at no cost, if it is the only one. */
  keepFile(path: string, state: PathState, stats: Stats | undefined): void {
    this.#add(state, (copy) => {
      if (stats?.nlink === 1 && succeeds(() => linkSync(onDisk(path), copy))) return;
      this.#needsSync = true;
      copyWhole(path, copy);
    });
  }

  /** Keeps a file that nobody needs any more at its path. */
  takeFile(path: string, state: PathState): void {
    this.#add(state, (copy) => succeeds(() => renameSync(onDisk(path), copy)) || copyWhole(path, copy));
  }

  /** Resolves when the copies are on the disk. One sync of the file system is far quicker than one for each file. */
  async sync(): Promise<void> {
    if (this.#needsSync) await run("/bin/sync", ["-f", this.path]).catch(() => {});
  }

  /** Removes the copies that this object has added, after the change that they were made for has come to nothing. */
  discardAdded(): void {
    for (const copy of this.#added) attempt(() => rmSync(copy));
    this.#added.clear();
  }

  /** Removes a copy that is still a hard link to the file at `path`, because that file was never replaced. */
  unlinkFrom(path: string, state: PathState): void {
    const copy = this.copyOf(state) ?? "";
    const [own, other] = [statsOf(copy), statsOf(path)];
    if (own && own.ino === other?.ino && own.dev === other.dev) attempt(() => rmSync(copy));
  }

  #add(state: PathState, make: (copy: string) => unknown): void {
    const copy = this.copyOf(state);
    if (!copy || this.#added.has(copy) || this.has(state)) return;
    if (this.#added.size === 0) this.create();
    if (statsOf(copy)) rmSync(copy);
    this.#added.add(copy);
    make(copy);
  }
}

/** A copy gets its name only when it is whole, because a later change will rely on any copy that has that name. */
function copyWhole(path: string, copy: string): void {
  try {
    copyFileSync(onDisk(path), `${copy}.part`, constants.COPYFILE_FICLONE);
    renameSync(`${copy}.part`, copy);
  } catch (error) {
    rmSync(`${copy}.part`, { force: true });
    throw error;
  }
}

export async function copyTree(path: string, copy: string): Promise<void> {
  await run("/bin/cp", ["-a", "--", path, copy]).catch(async (error) => {
    await removeTree(copy);
    throw error;
  });
}

/** Never rejects. Package managers leave read-only folders, so those are made writable first. */
export async function removeTree(path: string): Promise<void> {
  await run("/bin/sh", ["-c", '/bin/chmod -R u+rwX "$1"; /bin/rm -rf "$1"', "sh", path]).catch(() => {});
}

/** Lets a change be shown, from its copies or else from the file itself if that still has those contents. */
export function readable<T extends PathChange>(change: T, undoFolder: string | undefined): T & ReadableChange {
  const read = async (side: "before" | "after"): Promise<Buffer | undefined> => {
    const digest = digestIn(change[side]);
    for (const path of digest ? [undoFolder && join(undoFolder, digest), change.path] : []) {
      const stats = path ? statsOf(path) : undefined;
      if (!path || !stats?.isFile() || stats.size > MAX_EDITABLE_BYTES) continue;
      const bytes = await readFile(onDisk(path)).catch(() => undefined);
      if (bytes && digestOf(bytes) === digest) return bytes;
    }
    return undefined;
  };
  return { ...change, read };
}
