import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { ToolContext } from "../../../src/contract/tool.ts";
import { statsOf } from "../../../src/workspace/disk.ts";
import { temporaryFolder } from "../../../src/workspace/folders.ts";
import { pathOutsideProject } from "../../../src/workspace/project.ts";
import { recordsOf } from "../../process/quiet-git.ts";
import { CACHE } from "../../process/sandbox/changes.ts";
import { listOf } from "../../process/sandbox/notes.ts";

/** The clock of a file system may advance only this often. */
const TICK_MS = 10;
const SEARCH_MS = 5000;

interface OverlapPeriod {
  /** The folder of the stamp file, whose time marks the start of the period. */
  readonly folder: string;
  readonly ready: Promise<void>;
  running: number;
  hasOverlapped: boolean;
  /** The files that other conversations edited in the period. No command is to blame for those. */
  readonly edited: Set<string>;
}

const periods = new Map<string, OverlapPeriod>();

/**
 * Runs a command that claims to change no file, where no sandbox enforces that. If such commands overlapped with other
 * calls, the last one to end gets the list of files that changed meanwhile, so that every race is reported.
 */
export async function withOverlapCheck<T>(
  run: () => Promise<T>,
  { overlapsReads }: { overlapsReads: boolean },
  { root: workspace, editedByOthers }: ToolContext,
): Promise<{ ended: T; notes: string[] }> {
  const period = periods.get(workspace) ?? startPeriod();
  periods.set(workspace, period);
  period.running++;
  period.hasOverlapped ||= period.running > 1 || overlapsReads;
  let isLast = false;
  try {
    await period.ready;
    const ended = await run().finally(() => {
      for (const path of editedByOthers ?? []) period.edited.add(path);
      isLast = --period.running === 0;
      if (isLast) periods.delete(workspace);
    });
    const found = isLast && period.hasOverlapped ? await changedSince(join(period.folder, "start"), workspace) : [];
    const changed = found.filter((path) => !period.edited.has(path) && !editedByOthers?.has(path)).sort();
    const note = `[Files changed while commands that were said to change none ran beside other calls: ${listOf(changed, workspace)}. The results may differ from running the calls in order. A command that changes files needs access "write".]`;
    return { ended, notes: changed.length > 0 ? [note] : [] };
  } finally {
    if (isLast) rmSync(period.folder, { recursive: true, force: true });
  }
}

function startPeriod(): OverlapPeriod {
  const folder = mkdtempSync(join(temporaryFolder(), "parallel-agent-"));
  writeFileSync(join(folder, "start"), "");
  return { folder, ready: sleep(TICK_MS), running: 0, hasOverlapped: false, edited: new Set() };
}

async function changedSince(stamp: string, workspace: string): Promise<string[]> {
  const { runQuietly } = await import("../../process/execa.ts");
  const skipped = ["(", "-name", "node_modules", "-o", "-path", "*/.git/objects", ")", "-prune"];
  const options = { env: { PATH: pathOutsideProject(workspace) }, timeout: SEARCH_MS };
  const { stdout } = await runQuietly("find", [workspace, ...skipped, "-o", "-cnewer", stamp, "-print0"], options);
  const isCache = (path: string): boolean =>
    path.length > workspace.length && (CACHE.test(path) || isCache(join(path, "..")));
  const found = recordsOf(stdout);
  const paths = found.filter((path) => !isCache(path) && !/\/\.git(\/index)?$/.test(path));
  // Creating a file also changes its folder. So a folder is listed only if nothing in it changed, as after a deletion.
  const explained = new Set(found.map((path) => join(path, "..")));
  return paths.flatMap((path) => (statsOf(path)?.isDirectory() ? (explained.has(path) ? [] : `${path}/`) : path));
}
