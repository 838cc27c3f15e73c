// Finds the files that hooks have changed without a record, so that undo can name them.
// It goes by the files' times. Looking when undo runs costs nothing while the agent works.

import { lstatSync, readdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { groupBy } from "../contract/collections.ts";
import { attempt } from "../contract/errors.ts";
import type { UndoReport } from "../contract/reports.ts";
import { namesWithin } from "../contract/text.ts";
import { displayPath } from "../workspace/identity.ts";
import { git } from "./committed.ts";
import { ranAt, type UndoTarget } from "./saved-changes.ts";

const MAX_NAMED_FILES = 10;
/** Outside a repository, the search gives up after this many files. */
const MAX_FILES = 200_000;

/** A line of the undo's report for each hook that ran when other files changed, in the target's turn or since. */
export async function changesByHooks(target: UndoTarget, root: string): Promise<UndoReport["not_reverted"]> {
  const runs = target.hookRuns.filter(({ turn }) => turn >= target.turn);
  if (runs.length === 0) return [];
  const line = (command: string, what: string) => ({ name: "hook", summary: `${command}, which may have ${what}` });
  const files = await filesOf(root);
  if (!files) return [...new Set(runs.map(({ call }) => call.summary))].map((it) => line(it, "changed other files"));

  const recorded = new Set(target.changes.map(({ path }) => path));
  for (const path of target.deleted) if (changeTimeOf(path) === undefined) recorded.add(path);
  const since = runs.reduce((first, { startedAt }) => Math.min(first, startedAt), Infinity) - 1000;
  const changes = files.flatMap((path) => {
    const at = recorded.has(path) ? 0 : changeTimeOf(path);
    if (at !== undefined && at < since) return [];
    // A deleted file has no time, and its folder has the time of that or a later change. So any hook may have deleted it.
    const time = at ?? folderTimeOf(path);
    const run = runs.findLast((it) => ranAt(at === undefined ? { ...it, endedAt: undefined } : it, time));
    return run ? { command: run.call.summary, name: displayPath(root, path) } : [];
  });
  return [...groupBy(changes, ({ command }) => command)].map(([command, own]) => {
    const names = own.map(({ name }) => name);
    return line(command, `changed ${namesWithin(names, MAX_NAMED_FILES)}`);
  });
}

const changeTimeOf = (path: string): number | undefined => attempt(() => lstatSync(path).ctimeMs);

const folderTimeOf = (path: string): number => changeTimeOf(dirname(path)) ?? folderTimeOf(dirname(path));

/** The files that git tracks or would list, or outside a repository all but dependencies. Undefined if they are too many. */
async function filesOf(root: string): Promise<string[] | undefined> {
  const listed = await git(root, "ls-files", "-z", "--cached", "--others", "--exclude-standard").catch(() => "");
  if (listed) return [...new Set(listed.slice(0, -1).split("\0"))].map((path) => join(root, path));
  const [folders, files]: [string[], string[]] = [[root], []];
  for (const folder of folders) {
    for (const entry of attempt(() => readdirSync(folder, { withFileTypes: true })) ?? []) {
      if (/^(\.git|node_modules|\.venv|__pycache__)$/.test(entry.name)) continue;
      (entry.isDirectory() ? folders : files).push(join(folder, entry.name));
    }
    if (files.length + folders.length > MAX_FILES) return undefined;
  }
  return files;
}
