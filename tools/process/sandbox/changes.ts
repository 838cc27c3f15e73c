import { closeSync, openSync, readlinkSync, readSync, type Stats } from "node:fs";
import { basename, join } from "node:path";
import { attempt } from "../../../src/contract/attempt.ts";
import { namesIn, onDisk, statsOf } from "../../../src/workspace/disk.ts";
import { isWithin } from "../../../src/workspace/identity.ts";
import type { Masks, SandboxView, WriteLocations } from "./types.ts";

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

/** One difference between what a command left and the real disk. */
export interface Change {
  /** The real path. A folder's path ends in a slash. A new folder is listed only if it is empty. */
  readonly path: string;
  readonly kind: "created" | "changed" | "deleted";
  /** Where the overlay holds the new version. */
  readonly upper: string;
}

export interface Changes {
  readonly entries: Change[];
  /** The well-known caches that the command wrote to. Their contents are not listed. */
  readonly caches: Change[];
  /** The existing files that the command wrote to, and left with their old contents. */
  readonly touched: string[];
  /** Maps each index that git rewrote to its new version. The bytes differ even if nothing was staged. */
  readonly indexes: Map<string, string>;
}

/**
 * Compares what a command wrote into its overlays with the originals. `missingAmong` says which of some paths the
 * command could no longer see when it ended.
 */
export async function changesIn(
  { layers }: WriteLocations,
  masks: Masks,
  view: SandboxView,
  missingAmong: (paths: readonly string[]) => Promise<string[]>,
): Promise<Changes> {
  const changes: Changes = { entries: [], caches: [], touched: [], indexes: new Map() };
  // Only an extended attribute marks a folder that was removed and made again, and Node cannot read it. So for each
  // folder we note the entries that its layer lacks, and later check whether the first of them is still visible.
  const unwritten = new Map<string, Change[]>();
  /** Records the changes at one path, and returns whether the layer has anything there other than caches. */
  const compare = (upper: string, path: string): boolean => {
    const [after, before] = [statsOf(upper), statsOf(path)];
    if (!after || after.isSocket() || after.isFIFO()) return false;
    if (CACHE.test(path)) {
      changes.caches.push(changeAt(path, upper));
      return false;
    }
    if (after.isDirectory()) return compareFolder(upper, path, after, before);
    if (basename(path) === "index" && after.isFile() && statsOf(join(path, "../HEAD"))) {
      changes.indexes.set(path, upper);
      return false;
    }
    if (isSame(upper, masks.files.includes(path) ? masks.layer + path : path)) changes.touched.push(path);
    else if (before || !isWhiteout(after)) changes.entries.push(changeAt(path, upper));
    return true;
  };
  const compareFolder = (upper: string, path: string, after: Stats, before: Stats | undefined): boolean => {
    const names = namesIn(upper);
    const counts = (names ?? []).filter((name) => compare(join(upper, name), join(path, name))).length > 0;
    const isEmpty = names?.length === 0;
    const differs = before ? (before.mode | 0o700) !== (after.mode | 0o700) : isEmpty;
    if (!names || differs) changes.entries.push(changeAt(path, upper));
    if (names && before?.isDirectory() && !layers.has(path)) {
      const inLayer = new Set(names);
      const others = (namesIn(path) ?? []).filter((name) => !inLayer.has(name));
      const sample = others.map((name) => join(path, name)).find((it) => it.isWellFormed());
      const deletionOf = (name: string): Change => ({
        path: join(path, name),
        kind: "deleted",
        upper: join(upper, name),
      });
      if (sample && (counts || isEmpty)) unwritten.set(sample, others.map(deletionOf));
    }
    return counts || isEmpty;
  };
  for (const [folder, upper] of layers) {
    if (view.packageCaches.includes(folder)) changes.touched.push(...patchedCrates(upper, folder));
    else if (folder !== view.cacheHome && !view.buildCaches.includes(folder))
      if (!(view.toolchains.includes(folder) && TOOL_STATE.test(folder))) compare(upper, folder);
  }
  for (const sample of unwritten.size > 0 ? await missingAmong([...unwritten.keys()]) : []) {
    for (const lost of unwritten.get(sample) ?? []) {
      const list = CACHE.test(lost.path) ? changes.caches : changes.entries;
      list.push(statsOf(lost.path)?.isDirectory() ? { ...lost, path: `${lost.path}/` } : lost);
    }
  }
  return changes;
}

/** The downloaded Rust sources that a command wrote to. Cargo assumes that those never change. */
function patchedCrates(upper: string, path: string): string[] {
  if (!statsOf(path)) return [];
  if (path.endsWith(".rs")) return [path];
  return (namesIn(upper) ?? []).flatMap((name) => patchedCrates(join(upper, name), join(path, name)));
}

/** An overlay marks a deletion with a character device. */
export const isWhiteout = (stats: Stats | undefined): boolean => !!stats?.isCharacterDevice();

function changeAt(path: string, upper: string): Change {
  const [after, before] = [statsOf(upper), statsOf(path)];
  const kind = isWhiteout(after) ? "deleted" : before ? "changed" : "created";
  return { path: before?.isDirectory() || after?.isDirectory() ? `${path}/` : path, kind, upper };
}

/** Whether a command changed or deleted one file of a cache that it wrote to. */
export function changedInCache(cache: Change, file: string): boolean {
  const upper = cache.path === file ? cache.upper : join(cache.upper, file.slice(cache.path.length));
  return cache.kind === "deleted" || (!!statsOf(upper) && !isSame(upper, file));
}

/** The files that a command left in its HOME and its temporary folders, apart from caches and generated names. */
export function leftoversIn({ elsewhere, provided }: WriteLocations, { home, root }: SandboxView): string[] {
  if (!elsewhere) return [];
  const search = (folder: string): string[] =>
    (namesIn(elsewhere + folder) ?? []).flatMap((name) => {
      const path = `${folder}/${name}`;
      const isOurs = isWithin(path, home) || isWithin(path, root);
      if (!statsOf(elsewhere + path)?.isDirectory())
        return provided.includes(path) || /^\/tmp\/(tmp|\.)/.test(path) ? [] : [path];
      const isDisposable = TOOL_STATE.test(path) || (/^(\/var)?\/tmp$/.test(folder) && TEMPORARY_NAME.test(name));
      return isDisposable && !isOurs ? [] : search(path);
    });
  return search("");
}

function isSame(upper: string, original: string): boolean {
  const [a, b] = [statsOf(upper), statsOf(original)];
  if (!a || !b || a.mode !== b.mode || a.size !== b.size || a.isDirectory()) return false;
  const haveSameTarget = (): boolean => readlinkSync(onDisk(upper)) === readlinkSync(onDisk(original));
  return attempt(() => (a.isSymbolicLink() ? haveSameTarget() : haveSameBytes(upper, original))) ?? false;
}

const pieces = [Buffer.allocUnsafe(2 ** 18), Buffer.allocUnsafe(2 ** 18)];

function haveSameBytes(...paths: [string, string]): boolean {
  const descriptors: number[] = [];
  try {
    for (const path of paths) descriptors.push(openSync(onDisk(path), "r"));
    while (true) {
      const [a, b] = pieces.map((piece, index) => piece.subarray(0, readSync(descriptors[index] ?? -1, piece)));
      if (!a || !b || !a.equals(b)) return false;
      if (a.length === 0) return true;
    }
  } finally {
    for (const descriptor of descriptors) closeSync(descriptor);
  }
}
