import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { statSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { promisify } from "node:util";
import type { Step } from "../contract/changes.ts";
import { messageOf } from "../contract/errors.ts";
import { displayPath } from "../workspace/identity.ts";
import { piecesOf } from "../workspace/path-state.ts";
import { nearestRepository, pathOutsideProject } from "../workspace/project.ts";

/** The search for the last commit before a turn gives up after this many commits. */
const MAX_COMMITS = 10_000;

/** For each path that commits have added, changed or deleted, the id of its blob in HEAD, or null if it has none. */
type CommittedBlobs = ReadonlyMap<string, string | null>;

/**
 * Finds out which files git has committed since a moment, in whichever repository each file lies. The function that it
 * returns says why a step back would revert committed work, or might, and gives undefined if it would not.
 */
export function commitFinder(since: number): (paths: readonly string[], step: Step) => Promise<string | undefined> {
  const repositories = new Map<string, Promise<CommittedBlobs>>();
  return async (paths, step) => {
    for (const path of paths) {
      const top = nearestRepository(dirname(path));
      if (!top) continue;
      const blobs = repositories.get(top) ?? blobsCommittedSince(top, since);
      repositories.set(top, blobs);
      try {
        const blob = (await blobs).get(displayPath(top, path));
        if (blob !== undefined && !isRestoredBy(blob, step)) return "git has committed it since";
      } catch (error) {
        return `git could not say whether it is committed (${messageOf(error)})`;
      }
    }
    return undefined;
  };
}

/**
 * Commits are chosen by time. Comparing contents would fail after line-end conversion, a filter or a partial commit.
 */
async function blobsCommittedSince(top: string, since: number): Promise<CommittedBlobs> {
  const objects = resolve(top, (await git(top, "rev-parse", "--git-path", "objects")).trim());
  // With --ignore-missing, a repository without commits gives an empty list.
  const flags = ["--ignore-missing", "--first-parent", "--timestamp", `-${MAX_COMMITS}`];
  const list = await git(top, "rev-list", ...flags, "HEAD", "--");
  const commits = [...list.matchAll(/(\d+) (\w+)/g)].map(([, seconds, id = ""]) => ({ seconds: Number(seconds), id }));
  const base = commits.find(({ seconds, id }) => {
    // A commit's date has whole seconds and can be forged, so the time of its object file is used while that exists.
    const file = statSync(join(objects, id.slice(0, 2), id.slice(2)), { throwIfNoEntry: false });
    return (file?.mtimeMs ?? (seconds + 1) * 1000) < since;
  });
  if (base === commits[0]) return new Map();
  const [now, then] = await Promise.all([blobsIn(top, "HEAD"), base && blobsIn(top, base.id)]);
  const paths = [...now.keys(), ...(then?.keys() ?? [])].filter((path) => then?.get(path) !== now.get(path));
  return new Map(paths.map((path) => [path, now.get(path) ?? null]));
}

async function blobsIn(top: string, commit: string): Promise<Map<string, string>> {
  const tree = await git(top, "ls-tree", "-r", "-z", commit);
  return new Map([...tree.matchAll(/\d+ \w+ (\w+)\t([^\0]*)\0/g)].map(([, blob = "", path = ""]) => [path, blob]));
}

/** Whether git's HEAD has just what the step would bring back. */
function isRestoredBy(blob: string | null, { after, copy = "" }: Step): boolean {
  if (blob === null || after === null) return blob === after;
  const target = after.kind === "link" ? Buffer.from(after.target) : undefined;
  const size = target?.length ?? statSync(copy).size;
  const hash = createHash(blob.length === 40 ? "sha1" : "sha256").update(`blob ${size}\0`);
  for (const piece of target ? [target] : piecesOf(copy, size)) hash.update(piece);
  return hash.digest("hex") === blob;
}

/**
 * The repository's own programs must not run. The commands that we use write nothing and read no file's contents in the
 * working tree, so no hook or filter has a part in them.
 */
export async function git(top: string, ...args: string[]): Promise<string> {
  const env = {
    // Variables such as GIT_DIR would make git look at another repository.
    ...Object.fromEntries(Object.entries(process.env).filter(([name]) => !/^GIT_(?!CONFIG)/.test(name))),
    PATH: pathOutsideProject(top),
    // A partial clone would fetch a missing object, with a command from its config.
    GIT_ALLOW_PROTOCOL: "",
  };
  try {
    const options = { cwd: "/", env, maxBuffer: 2 ** 28, timeout: 60_000 };
    return (await promisify(execFile)("git", ["-C", top, "-c", "core.fsmonitor=", ...args], options)).stdout;
  } catch (error) {
    throw new Error(/^fatal: (.*)/m.exec(messageOf(error))?.[1] ?? messageOf(error).split("\n")[0]);
  }
}
