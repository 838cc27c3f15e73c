import { lstatSync, readdirSync, readlinkSync, type Stats } from "node:fs";
import { homedir } from "node:os";
import { dirname, isAbsolute, join } from "node:path";
import { attempt } from "../contract/errors.ts";
import type { PathIdentity } from "../contract/footprint.ts";

/** The system opens no path that is longer. */
export const MAX_PATH_BYTES = 4096;
const MAX_LINKS = 40;
/** The result for a path with too many links. Returning the last link would let the system follow it unchecked. */
const UNREACHABLE_PATH = "/dev/null/too-many-symlinks";
/** A folder is searched for a name in mixed Unicode forms only if its list of entries has at most this many bytes. */
const MAX_SEARCHED_FOLDER_BYTES = 16_384;

/**
 * Follows a path segment by segment as the system would, but also through dangling links and missing folders.
 * It never throws: whatever is wrong with the path is reported by the tool that opens it. `root` is a real path.
 */
export function identify(root: string, path: string): PathIdentity {
  const expanded = path === "~" ? homedir() : expandHome(path);
  const pending = expanded.split("/").reverse();
  const links: string[] = [];
  let real = isAbsolute(expanded) ? "/" : root;
  let stats: Stats | undefined;
  // Nothing can be opened below a path that is too long already, so further segments are only counted, for `..`.
  let excess = 0;
  for (let segment = pending.pop(); segment !== undefined; segment = pending.pop()) {
    if (segment === "" || segment === ".") continue;
    if (segment === ".." ? excess > 0 : real.length > MAX_PATH_BYTES) {
      excess += segment === ".." ? -1 : 1;
      continue;
    }
    [real, stats] = segment === ".." ? [dirname(real), undefined] : entryIn(real, segment);
    const target = stats?.isSymbolicLink() ? attempt(() => readlinkSync(real)) : undefined;
    if (target === undefined) continue;
    if (links.push(real) > MAX_LINKS) return { real: UNREACHABLE_PATH, links, isFolder: false, missing: [] };
    pending.push(...target.split("/").reverse());
    [real, stats] = [isAbsolute(target) ? "/" : dirname(real), undefined];
  }
  stats ??= statsOf(real);
  const missing = stats ? [] : withMissingFolders(real);
  const inode = stats?.isFile() && stats.nlink > 1 ? `${stats.dev}:${stats.ino}` : undefined;
  return { real, links, isFolder: stats?.isDirectory() ?? false, missing, inode };
}

/** Whether `path` is `folder` or lies below it. Both are real paths. */
export function isWithin(folder: string, path: string): boolean {
  return path === folder || path.startsWith(folder.endsWith("/") ? folder : `${folder}/`);
}

/** A path, followed by each folder above it. */
export function upwardFrom(path: string): string[] {
  const paths = [path];
  for (const it of paths) if (dirname(it) !== it) paths.push(dirname(it));
  return paths;
}

/** Returns a path relative to the workspace if it lies inside, and otherwise the absolute path. */
export function displayPath(root: string, real: string): string {
  return isWithin(root, real) ? real.slice(root.length).replace(/^\//, "") || "." : real;
}

/** Writes the home folder at the start of a path as `~`. */
export const withTilde = (path: string): string =>
  isWithin(homedir(), path) ? `~/${displayPath(homedir(), path)}` : path;

function withMissingFolders(absent: string): string[] {
  const missing = [absent];
  for (let folder = dirname(absent); folder !== "/" && !statsOf(folder); folder = dirname(folder)) missing.push(folder);
  return missing;
}

function entryIn(folder: string, name: string): [string, Stats | undefined] {
  const path = join(folder, name);
  const stats = statsOf(path);
  if (stats) return [path, stats];
  // macOS puts a narrow no-break space into the name of a screenshot, where people and models type a plain one.
  const screenshot = join(folder, name.replace(/(?<=\d) (?=[AP]M\b)/gi, "\u202f"));
  if (screenshot !== path && statsOf(screenshot)) return [screenshot, statsOf(screenshot)];
  const composed = name.normalize("NFC");
  if (composed === name.normalize("NFD")) return [path, stats];
  // Hangul names that came from macOS are stored decomposed, while people and models type them composed.
  for (const form of [name.normalize("NFD"), composed]) {
    const found = statsOf(join(folder, form));
    if (found) return [join(folder, form), found];
  }
  const entries = (statsOf(folder)?.size ?? 0) <= MAX_SEARCHED_FOLDER_BYTES ? attempt(() => readdirSync(folder)) : [];
  const stored = entries?.find((entry) => entry.normalize("NFC") === composed);
  return stored === undefined ? [path, undefined] : [join(folder, stored), statsOf(join(folder, stored))];
}

const statsOf = (path: string): Stats | undefined => attempt(() => lstatSync(path, { throwIfNoEntry: false }));

export const expandHome = (word: string): string => (word.startsWith("~/") ? homedir() + word.slice(1) : word);
