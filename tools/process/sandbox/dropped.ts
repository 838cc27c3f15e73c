import { dirname, join, relative } from "node:path";
import { groupBy } from "../../../src/contract/group-by.ts";
import { isWithin } from "../../../src/workspace/identity.ts";
import { isSourceCode } from "../../../src/workspace/secrets.ts";
import { statsOf } from "../../common/disk.ts";
import { quietGit, recordsOf } from "../quiet-git.ts";
import type { Changes } from "./changes.ts";
import type { CurrentMasks } from "./masks.ts";

/** The changes that the sandbox dropped, grouped by how much they matter. All paths are real. */
export interface DroppedChanges {
  /** Changes to files that git does not ignore. The command was meant to change something. */
  readonly files: readonly string[];
  /** Changes to ignored files, and new empty folders. Later calls may have needed them. */
  readonly ignored: readonly string[];
  /** Files in its HOME or its temporary folders. */
  readonly elsewhere: readonly string[];
}

export async function sortChanges(changes: Changes, masks: CurrentMasks): Promise<Omit<DroppedChanges, "elsewhere">> {
  const byRepository = groupBy(changes.paths, (path) =>
    masks.repositories.find((it) => isWithin(it, path) && `${it}/` !== path),
  );
  const dropped: { files: string[]; ignored: string[] } = { files: await restagedIndexes(changes, masks), ignored: [] };
  for (const [top, paths] of byRepository) {
    const ignored = top ? await ignoredAmong(top, paths) : new Set();
    const tracked = top && paths.some(isInCoverage) ? await trackedInCoverage(top) : new Set();
    for (const path of paths) {
      const isCode = tracked.has(path) || (!ignored.has(path) && isSourceCode(path) && !/\.(html|css|js)$/.test(path));
      if (isInCoverage(top ? `/${relative(top, path)}` : path) && !isCode) continue;
      const isNewFolder = path.endsWith("/") && !statsOf(path);
      (ignored.has(path) || isNewFolder ? dropped.ignored : dropped.files).push(path);
    }
  }
  return dropped;
}

/** A `coverage` folder usually holds reports, which do not count as changes. Tracked files and code in it do count. */
const isInCoverage = (path: string): boolean => /\/coverage(\/|$)/.test(path);

async function trackedInCoverage(top: string): Promise<Set<string>> {
  return new Set(
    recordsOf(await quietGit(top, ["ls-files", "-z", "--", ":(glob)**/coverage/**"])).map((path) => join(top, path)),
  );
}

async function ignoredAmong(top: string, paths: readonly string[]): Promise<Set<string>> {
  // The "./" keeps a name that starts with a colon from being read as a pathspec.
  const asked = paths.filter((path) => !path.includes("/.git/")).map((path) => `.${path.slice(top.length)}`);
  const found = await quietGit(top, ["check-ignore", "-z", "--stdin"], { input: asked.join("\0") });
  return new Set(recordsOf(found).map((path) => top + path.slice(1)));
}

/** The indexes whose entries differ from the original's, as after a `git add`. */
async function restagedIndexes({ indexes }: Changes, masks: CurrentMasks): Promise<string[]> {
  const changed: string[] = [];
  for (const [path, rewritten] of indexes) {
    const [before, after] = await Promise.all(
      [path, rewritten].map((index) =>
        quietGit(masks.repositories.at(-1) ?? "/", ["ls-files", "-z", "--stage"], {
          env: { GIT_DIR: dirname(path), GIT_INDEX_FILE: index },
        }),
      ),
    );
    if (before !== after) changed.push(path);
  }
  return changed;
}
