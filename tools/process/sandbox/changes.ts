import { closeSync, openSync, readlinkSync, readSync, type Stats } from "node:fs";
import { basename, join } from "node:path";
import { attempt } from "../../../src/contract/attempt.ts";
import { isWithin } from "../../../src/workspace/identity.ts";
import { namesIn, onDisk, statsOf } from "../../common/disk.ts";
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
  /\/\.(cargo|rustup|m2|gradle|npm|yarn|volta|nuget|dotnet|java|pki|cache|conda|matplotlib)$|\/\.cargo\/(registry|git)$|\/\.(m2|gradle|cache)\/|\/(go\/pkg|\.config\/(go|configstore)|\.local\/(state|share\/mise))$/;
/** Matches names that programs generate at random. No later call can depend on such a file. */
const TEMPORARY_NAME =
  /^(tmp[\w.]{6,}|\..*|(pytest-of|hsperfdata|go-build|jest|v8-compile-cache|node-compile-cache|tsx-).*|(.*[-._])?(?=[\w-]*[A-Z])(?=[\w-]*[a-z\d])[\w-]{6,}|.*[-._](?=[a-z]*\d)[a-z\d]{6}|.*\d{6,}.*)$/;

export interface Changes {
  /** The real paths of the files that were changed, made or deleted. A folder's path ends in a slash. */
  readonly paths: string[];
  /**
   * Maps a sample entry to its folder, for each folder that may have been removed and created again. The layer does not
   * show that, so we check whether the sample is still visible through the overlay.
   */
  readonly samples: Map<string, string>;
  /** Maps each index that git rewrote to its new version. The bytes differ even if nothing was staged. */
  readonly indexes: Map<string, string>;
  /** The command wrote to a file that Cargo could build from, even if it then restored the contents. */
  touchedSources: boolean;
}

/** Compares what a command wrote into its overlays with the originals. */
export function changesIn({ layers }: WriteLocations, masks: Masks, { root, toolchains }: SandboxView): Changes {
  const changes: Changes = { paths: [], samples: new Map(), indexes: new Map(), touchedSources: false };
  /** Records the changes at one path, and returns whether the layer has anything there other than caches. */
  const compare = (upper: string, path: string): boolean => {
    if (CACHE.test(path)) return false;
    const [after, before] = [statsOf(upper), statsOf(path)];
    if (after?.isDirectory() && before?.isDirectory() !== false) return compareFolder(upper, path, after, before);
    if (!after || after.isSocket() || after.isFIFO()) return false;
    changes.touchedSources ||=
      /\.(rs|toml|proto|c|h)$|\/src\//.test(path.slice(root.length)) && !path.includes("/target/");
    // The overlay marks a deletion with a character device.
    if (after.isCharacterDevice()) {
      if (before) changes.paths.push(before.isDirectory() ? `${path}/` : path);
    } else if (basename(path) === "index" && after.isFile() && statsOf(join(path, "../HEAD"))) {
      changes.indexes.set(path, upper);
      return false;
    } else if (!isSame(upper, masks.files.includes(path) ? masks.layer + path : path)) changes.paths.push(path);
    return true;
  };
  const compareFolder = (upper: string, path: string, after: Stats, before: Stats | undefined): boolean => {
    const names = namesIn(upper);
    const counts = (names ?? []).filter((name) => compare(join(upper, name), join(path, name))).length > 0;
    const isEmpty = names?.length === 0;
    if (!names || (before ? (before.mode | 0o700) !== (after.mode | 0o700) : isEmpty)) changes.paths.push(`${path}/`);
    else if (before && (counts || isEmpty) && !layers.has(path) && !path.endsWith("/node_modules")) {
      const inLayer = new Set(names);
      const sample = namesIn(path)?.find((name) => !inLayer.has(name) && join(path, name).isWellFormed());
      if (sample) changes.samples.set(join(path, sample), `${path}/`);
    }
    return counts || isEmpty;
  };
  for (const [folder, upper] of layers)
    if (!(toolchains.includes(folder) && TOOL_STATE.test(folder))) compare(upper, folder);
  return changes;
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
