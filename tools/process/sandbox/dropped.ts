import { dirname, join } from "node:path";
import { foldersAbove } from "../../../src/contract/changes.ts";
import type { DroppedFile } from "../../../src/contract/footprint.ts";
import { groupBy } from "../../../src/contract/group-by.ts";
import { namesIn, statsOf } from "../../../src/workspace/disk.ts";
import { isWithin } from "../../../src/workspace/identity.ts";
import { isSourceCode } from "../../../src/workspace/secrets.ts";
import { quietGit } from "../quiet-git.ts";
import { type Change, type Changes, changedInCache } from "./changes.ts";
import type { CurrentMasks } from "./masks.ts";
import { ignoredAmong, repositoryAt, trackedAmong } from "./repository.ts";
import type { SandboxView } from "./types.ts";

/** Whether the conversation has written the file at this real path. */
export type HasWritten = (real: string) => boolean;

export const holdsWritten = (path: string, hasWritten: HasWritten): boolean =>
  statsOf(path)?.isDirectory()
    ? !!namesIn(path)?.some((name) => holdsWritten(join(path, name), hasWritten))
    : hasWritten(path);

/** What the verdict on a command's changes depends on. */
interface Circumstances {
  readonly view: SandboxView;
  readonly masks: CurrentMasks;
  readonly hasWritten: HasWritten;
}

/** A check fails for these changes, and for no others. */
export const failsCheck = ({ kind }: DroppedFile): boolean => kind === "source" || kind === "git";

/** Says of each change how much it matters. `touchedSources` is also set if a source file got its old contents back. */
export async function sortChanges(
  changes: Changes,
  { view, masks, hasWritten }: Circumstances,
): Promise<{ dropped: DroppedFile[]; touchedSources: boolean }> {
  const all = [...changes.entries, ...changes.caches].map(({ path }) => path).concat(changes.touched);
  const tops = all.length > 0 ? await ownRepositories(masks.repositories) : [];
  const gitFolders = tops.flatMap((top) => repositoryAt(top) ?? []).flatMap((it) => [it.gitFolder, it.commonFolder]);
  const isGits = (path: string): boolean => [...gitFolders, ...view.gitFolders].some((it) => isWithin(it, path));
  const topOf = (path: string): string | undefined => tops.find((top) => isWithin(top, path) && `${top}/` !== path);

  const sources = new Set<string>();
  const ignored = new Set<string>();
  const outsideGit = all.filter((path) => !isGits(path));
  for (const [top, paths] of groupBy(outsideGit, topOf)) {
    if (top === undefined) continue;
    const [tracked, found] = await Promise.all([trackedAmong(top, paths), ignoredAmong(top, paths)]);
    for (const path of tracked) sources.add(join(top, path));
    for (const path of found) ignored.add(path);
  }
  const sourceFolders = foldersAbove(sources);
  const isInstalled = (path: string): boolean =>
    !isWithin(view.root, path) && view.toolchains.some((folder) => isWithin(folder, path));
  const isSource = ({ path, kind }: Pick<Change, "path" | "kind">): boolean => {
    if (kind === "created") return false;
    // Tools keep their own state in their installations, so only the code there counts.
    if (isInstalled(path)) return !path.endsWith("/") && (isSourceCode(path) || !!((statsOf(path)?.mode ?? 0) & 0o100));
    return topOf(path) === undefined || sources.has(path) || hasWritten(path);
  };
  const kindOf = (change: Change): DroppedFile["kind"] => {
    const { path, kind, upper } = change;
    if (isGits(path)) return "git";
    const removesFolder = path.endsWith("/") && (kind === "deleted" || !statsOf(upper)?.isDirectory());
    if (isSource(change) || (removesFolder && (sourceFolders.has(path.slice(0, -1)) || holdsWritten(path, hasWritten))))
      return "source";
    if (isInstalled(path)) return "elsewhere";
    // Git lists no empty folder.
    return ignored.has(path) || (path.endsWith("/") && kind !== "deleted") ? "ignored" : "untracked";
  };

  const caches = changes.caches.filter(({ path }) => !isGits(path));
  const sourcesIn = (cache: Change): string[] =>
    sources.has(cache.path) || sourceFolders.has(cache.path.slice(0, -1))
      ? [...sources].filter((file) => isWithin(cache.path, file) && changedInCache(cache, file))
      : [];
  const restaged = await restagedIndexes(new Map([...changes.indexes].filter(([path]) => isGits(path))), view.root);
  const dropped: DroppedFile[] = [
    ...restaged.map((path) => ({ path, kind: "git" as const })),
    ...changes.entries.map((change) => ({ path: change.path, kind: kindOf(change) })),
    ...caches.flatMap(sourcesIn).map((path) => ({ path, kind: "source" as const })),
    ...caches.map(({ path }) => ({ path, kind: "cache" as const })),
  ];
  // A compiler also reads untracked files, and generated code that git ignores.
  const mayBeCompiled = (path: string): boolean =>
    isSource({ path, kind: "changed" }) ||
    path.endsWith(".rs") ||
    !(ignored.has(path) || isGits(path) || isInstalled(path));
  const rewritten = changes.entries.flatMap(({ path, kind }) => (kind === "changed" ? path : []));
  return {
    dropped,
    touchedSources: dropped.some(failsCheck) || [...changes.touched, ...rewritten].some(mayBeCompiled),
  };
}

/** Leaves out the repositories that an outer one ignores, such as those that a build or a test has made. */
async function ownRepositories(innermostFirst: readonly string[]): Promise<string[]> {
  const own: string[] = [];
  for (const top of innermostFirst.toReversed()) {
    const outer = own.find((it) => isWithin(it, top));
    if (!outer || (await ignoredAmong(outer, [top])).size === 0) own.unshift(top);
  }
  return own;
}

/** The indexes whose entries differ from the original's, as after a `git add`. */
export async function restagedIndexes(indexes: Changes["indexes"], root: string): Promise<string[]> {
  const changed: string[] = [];
  for (const [path, rewritten] of indexes) {
    const [before, after] = await Promise.all(
      [path, rewritten].map((index) =>
        quietGit(root, ["ls-files", "-z", "--stage"], { env: { GIT_DIR: dirname(path), GIT_INDEX_FILE: index } }),
      ),
    );
    if (before !== after) changed.push(path);
  }
  return changed;
}
