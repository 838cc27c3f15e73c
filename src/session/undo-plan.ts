import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../contract/errors.ts";
import { digestOf } from "../workspace/digest.ts";
import { readWhole } from "../workspace/files.ts";
import { identify } from "../workspace/identity.ts";
import type { Change, ChangedTurn } from "./changed-turn.ts";
import { CommitFinder } from "./committed.ts";

/** What undoing a turn would do to one file. Digests are null for a file that does not exist. */
export type FilePlan = {
  /** The real paths by which the turn changed the file. There are several only if they are hard links. */
  readonly paths: readonly [string, ...string[]];
} & (
  | {
      readonly action: "revert";
      readonly from: string | null;
      readonly to: string | null;
      /** Why reverting it needs the user's consent, if it does. */
      readonly committed?: string;
    }
  | { readonly action: "leave"; readonly why: string }
);

/** Looks at each file that the turn changed, and changes nothing. */
export async function planUndo(target: ChangedTurn): Promise<FilePlan[]> {
  const byFile = new Map<string, [Change, ...Change[]]>();
  for (const change of target.changes) {
    const key = identify("/", change.path).inode ?? change.path;
    if (!byFile.get(key)?.push(change)) byFile.set(key, [change]);
  }
  const commits = new CommitFinder(target.changes[0]?.at ?? target.at);
  const plans: FilePlan[] = [];
  for (const changes of byFile.values()) {
    const { path, before: to } = changes[0];
    const paths = [path, ...new Set(changes.flatMap((change) => (change.path === path ? [] : change.path)))] as const;
    try {
      if (identify("/", path).real !== path) throw new Error("it now leads to another file");
      const bytes = await readWhole(path, "it");
      const from = bytes ? digestOf(bytes) : null;
      if (from !== to && !isOnlyChangedBy(changes, from)) throw new Error(whyUnexpected(changes, target));
      const committed = from === to ? undefined : await commits.concernFor(paths, await savedCopy(target, to));
      plans.push({ paths, action: "revert", from, to, committed });
    } catch (error) {
      plans.push({ paths, action: "leave", why: messageOf(error) });
    }
  }
  return plans.sort((a, b) => (a.paths[0] < b.paths[0] ? -1 : 1));
}

/** The bytes with this digest, as they were kept before the turn changed them. */
export async function savedCopy({ stored }: ChangedTurn, digest: string | null): Promise<Buffer | undefined> {
  if (digest === null) return undefined;
  const bytes = await readFile(join(stored.undoFolder, digest)).catch(() => undefined);
  if (!bytes || digestOf(bytes) !== digest) throw new Error("its saved copy is missing or damaged");
  return bytes;
}

function isOnlyChangedBy(changes: readonly Change[], current: string | null): boolean {
  let digest = current;
  for (const { before, after } of changes.toReversed()) {
    // A change is recorded before it is made, so a crash may have prevented it.
    if (digest !== after && digest !== before) return false;
    digest = before;
  }
  return true;
}

/** A crash while a file is written in place can leave it half written. The user then needs to know of the saved copy. */
function whyUnexpected([first, ...rest]: readonly [Change, ...Change[]], { entries, stored }: ChangedTurn): string {
  const { id, n } = rest.at(-1) ?? first;
  const hasEnded = entries.some((entry) => entry.n > n && entry.type === "result" && entry.id === id);
  if (hasEnded || first.before === null) return "something else has changed it since";
  return `the agent stopped while writing it, or something else has changed it since. Its earlier contents are in ${join(stored.undoFolder, first.before)}`;
}
