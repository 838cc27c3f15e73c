import { basename, join } from "node:path";
import { namesIn, statsOf } from "../../../src/workspace/disk.ts";
import { isWithin } from "../../../src/workspace/identity.ts";
import { isSame, type Layers, readLayers, type Written } from "./layer.ts";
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

/** Whether a layer holds only what programs keep for themselves, so that its changes are dropped in silence. */
export const isToolState = (folder: string, view: SandboxView): boolean =>
  [view.cacheHome, ...view.packageCaches, ...view.buildCaches].includes(folder) ||
  (view.toolchains.includes(folder) && TOOL_STATE.test(folder));

/** Compares what a check wrote into its overlays with the originals. */
export async function changesIn(run: Layers, masks: Masks, view: SandboxView): Promise<Changes> {
  const changes: Changes = { entries: [], caches: [], touched: [], indexes: new Map() };
  const compare = (written: Written): void => {
    const { path, upper, before, after, children } = written;
    if (after?.isSocket() || after?.isFIFO()) return;
    if (CACHE.test(path)) changes.caches.push(changeOf(written));
    else if (after?.isDirectory()) {
      children?.forEach(compare);
      const differs = before ? (before.mode | 0o700) !== (after.mode | 0o700) : children?.length === 0;
      if (!children || differs) changes.entries.push(changeOf(written));
    } else if (basename(path) === "index" && after?.isFile() && statsOf(join(path, "../HEAD")))
      changes.indexes.set(path, upper);
    else if (before && isSame(upper, masks.files.includes(path) ? masks.layer + path : path))
      changes.touched.push(path);
    else changes.entries.push(changeOf(written));
  };
  for (const [folder, upper] of run.layers)
    if (view.packageCaches.includes(folder)) changes.touched.push(...patchedCrates(upper, folder));
  const layers = new Map([...run.layers].filter(([folder]) => !isToolState(folder, view)));
  (await readLayers({ ...run, layers }, (folder) => CACHE.test(folder))).forEach(compare);
  return changes;
}

/** The downloaded Rust sources that a command wrote to. Cargo assumes that those never change. */
function patchedCrates(upper: string, path: string): string[] {
  if (!statsOf(path)) return [];
  if (path.endsWith(".rs")) return [path];
  return (namesIn(upper) ?? []).flatMap((name) => patchedCrates(join(upper, name), join(path, name)));
}

function changeOf({ path, upper, before, after }: Written): Change {
  const kind = !after ? "deleted" : before ? "changed" : "created";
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
        return provided.includes(path) || /^\/tmp\/(tmp|\.|[^/]*\.lock$)/.test(path) ? [] : [path];
      const isDisposable = TOOL_STATE.test(path) || (/^(\/var)?\/tmp$/.test(folder) && TEMPORARY_NAME.test(name));
      return isDisposable && !isOurs ? [] : search(path);
    });
  return search("");
}
