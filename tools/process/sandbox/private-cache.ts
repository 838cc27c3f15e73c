import { mkdirSync, mkdtempSync, realpathSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { attempt } from "../../../src/contract/errors.ts";
import { digestOf } from "../../../src/workspace/digest.ts";
import { onDisk, readTextOrEmpty, statsOf } from "../../../src/workspace/disk.ts";
import { PRIVATE_FOLDER, sandboxCacheOf } from "../../../src/workspace/folders.ts";
import { isWithin } from "../../../src/workspace/identity.ts";
import { execa } from "../execa.ts";
import { type Difference, isWhiteout } from "./changes.ts";
import { holdsFile, isFolderAt, makeFolders, pathsIn, realOf } from "./paths.ts";
import { QUIETLY, removeSoon, SCRATCH_PREFIX, type Scratch } from "./scratch.ts";
import type { EndedRun, SandboxView } from "./types.ts";
import { isInView } from "./view.ts";

/** Cargo's intermediate files. Its final programs are dropped, like any other output of a build. */
const CARGO_BUILDS =
  /^(.*\/target)\/(?:[\w.-]+\/)?(?:debug|release)\/(?:deps|build|incremental|examples|\.fingerprint)\/$/;
/** This file holds the workspace's path, and its time says when the cache was last used. */
const OWNER = "workspace";
const UNUSED_MS = 90 * 24 * 3_600_000;
/** After this time, a folder that names no owner belongs to no running agent. */
const LEFT_OVER_MS = 24 * 3_600_000;
const MAX_WAITING = 16;

/**
 * Keeps what a workspace's checks have compiled, so that the next check need not do it again. It has one layer for each
 * folder that it adds to, which commands see on top of the user's own files there. Nothing outside runs its contents.
 */
export class PrivateCache {
  readonly folder: string;
  readonly #scratch: Scratch;
  /** How many checks have ended whose additions are not in the layers yet. */
  #waiting = 0;

  constructor(view: SandboxView, scratch: Scratch) {
    const make = (folder: string): string => {
      mkdirSync(folder, { recursive: true, mode: PRIVATE_FOLDER });
      writeFileSync(join(folder, OWNER), view.workspace);
      return realpathSync(folder);
    };
    const lasting = sandboxCacheOf(view.workspace);
    // If HOME is read-only, or if commands could see the cache, it lasts only as long as the process.
    const mayLast = view.options.hasLastingCache !== false && !isInView(view, realOf(lasting));
    this.folder = (mayLast && attempt(() => make(lasting))) || make(join(scratch.path, "cache"));
    this.#scratch = scratch;
    removeSoon(pathsIn(dirname(lasting)).flatMap(abandonedIn));
  }

  /** Takes over what a check added to the caches. Call it only if the check has ended without touching a source file. */
  async keep({ layers, view }: EndedRun, caches: readonly Difference[]): Promise<void> {
    // The check saw each of these folders at `path`, which lies in the view's folder `target`.
    const whole = [view.cacheHome, ...view.buildCaches].flatMap((target) => {
      const upper = layers.get(target);
      return upper && holdsFile(upper) ? { upper, path: target, target } : [];
    });
    const builds = caches.flatMap(({ path, upper, after }) => {
      const output = CARGO_BUILDS.exec(path)?.[1];
      if (!output || !after || !isWithin(view.root, path) || !cargoStamp(output)) return [];
      return { upper, path: path.slice(0, -1), target: view.root, output };
    });
    // Cargo's fingerprints go last, so that after a crash none vouches for a file that has not arrived.
    const additions = [...whole, ...builds.sort((a, b) => (a.path < b.path ? 1 : -1))];
    if (additions.length === 0 || this.#waiting >= MAX_WAITING) return;
    try {
      mkdirSync(join(this.folder, "targets"), { recursive: true, mode: PRIVATE_FOLDER });
      for (const { output } of builds)
        writeFileSync(join(this.folder, "targets", digestOf(output)), `${cargoStamp(output)}\0${output}`);
      const folder = mkdtempSync(join(this.folder, "new-"));
      for (const [index, { upper }] of additions.entries()) await move(upper, join(folder, `${index}`));
      this.#waiting++;
      this.#scratch.afterRuns(() => {
        this.#waiting--;
        for (const [index, { path, target }] of additions.entries()) this.#add(join(folder, `${index}`), path, target);
        removeSoon([folder]);
      });
    } catch {
      // With a full disk, the next check only takes longer.
    }
  }

  /** Forgets the builds of a crate that is gone, or whose `target` the user has removed or made since. */
  forgetCleanedBuilds(root: string): void {
    const records = join(this.folder, "targets");
    const isOutdated = (record: string): boolean => {
      const [stamp, target = ""] = readTextOrEmpty(record).split("\0");
      return stamp !== cargoStamp(target);
    };
    if (pathsIn(records).some(isOutdated)) for (const it of [layerOf(this.folder, root), records]) this.#discard(it);
  }

  #add(from: string, path: string, target: string): void {
    const layer = layerOf(this.folder, target);
    const to = layer + path.slice(target.length);
    try {
      makeFolders(layer, to, target);
      mergeInto(to, from);
    } catch {
      // Half of a build could pass for a whole one.
      this.#discard(layer);
    }
  }

  #discard(folder: string): void {
    attempt(() => {
      const bin = mkdtempSync(join(this.folder, "new-"));
      renameSync(folder, join(bin, "old"));
      removeSoon([bin]);
    });
  }
}

/** The folder of a cache, or of a run, that holds what commands have added below `target`. */
export const layerOf = (cache: string, target: string): string => join(cache, `layer-${digestOf(target).slice(0, 12)}`);

/** Identifies a real `target` folder, or its absence. It is empty if there is no crate beside it. */
function cargoStamp(target: string): string {
  const stats = statsOf(target);
  const isCrate = statsOf(join(target, "../Cargo.toml")) && stats?.isDirectory() !== false;
  return isCrate ? `${stats?.ino} ${stats?.birthtimeMs}` : "";
}

/** Moves files one by one, since an upper layer's folder may carry a mark that would hide the user's own files. */
function mergeInto(folder: string, upper: string): void {
  for (const from of pathsIn(upper)) {
    const [to, stats] = [join(folder, basename(from)), statsOf(from)];
    if (stats?.isDirectory()) {
      makeFolders(to, to, from);
      mergeInto(to, from);
      continue;
    }
    if (isWhiteout(stats) || isFolderAt(to)) rmSync(onDisk(to), { recursive: true, force: true });
    if (stats?.isFile() || stats?.isSymbolicLink()) renameSync(onDisk(from), onDisk(to));
  }
}

/** Across file systems, `cp` keeps the hard links and the exact times that build tools compare. */
async function move(from: string, to: string): Promise<void> {
  if (attempt(() => renameSync(from, to) ?? true)) return;
  await execa("cp", ["-dR", "--preserve=mode,timestamps", "--", from, to], QUIETLY);
}

/** The whole cache if its workspace is gone or has not been used for long, and otherwise what a crash has left in it. */
function abandonedIn(cache: string): string[] {
  if (basename(cache).startsWith(SCRATCH_PREFIX)) return [];
  const isOlder = (path: string, ms: number): boolean => Date.now() - (statsOf(path)?.mtimeMs ?? Date.now()) > ms;
  const owner = join(cache, OWNER);
  const workspace = readTextOrEmpty(owner);
  if (workspace ? !statsOf(workspace) || isOlder(owner, UNUSED_MS) : isOlder(cache, LEFT_OVER_MS)) return [cache];
  return pathsIn(cache).filter((path) => basename(path).startsWith("new-") && isOlder(path, LEFT_OVER_MS));
}
