// The reasons for which none of a `workspace-write` command's changes is applied.

import { readFileSync, type Stats } from "node:fs";
import { basename, dirname } from "node:path";
import { groupBy } from "../../../src/contract/group-by.ts";
import type { ToolContext } from "../../../src/contract/tool.ts";
import { namesIn, onDisk, statsOf } from "../../../src/workspace/disk.ts";
import { isWithin } from "../../../src/workspace/identity.ts";
import { pauseIfBusy, piecesOf } from "../../../src/workspace/path-state.ts";
import { UNDO_BUDGET_BYTES } from "../../../src/workspace/undo-folder.ts";
import { FOLDER_MARK, PLACEHOLDER } from "./mask-layer.ts";
import { listOf } from "./notes.ts";
import { ignoredAmong } from "./repository.ts";
import type { EndedRun } from "./sandbox.ts";
import {
  bytesIn,
  DEPENDENCIES,
  type Difference,
  isInCache,
  repositoryOf,
  trackedIn,
  type WorkspaceChanges,
} from "./workspace-changes.ts";

export interface Refusal {
  /** Completes the sentence "Nothing was changed, because …". */
  readonly why: string;
  /** What to send instead. */
  readonly advice: string;
}

interface Case extends WorkspaceChanges {
  readonly run: EndedRun<unknown>;
  readonly whyMayNotChange: ToolContext["whyCommandMayNotChange"];
}

/** Returns the paths that it objects to. */
type Test = (facts: Case) => readonly string[] | Promise<readonly string[]>;

const SEND_AS_WRITE = 'To make these changes, send it again with access "write".';
const LEAVE_OUT = 'Leave those out of the command, or send it with access "write".';

const PATHS_AT_A_TIME = 500;
const COMPRESSED = /\.(zip|7z|t?gz|t?bz2?|t?xz|t?zst|lz4|lzma|br|jar|war|whl)$/i;

const RULES: readonly (readonly [test: Test, why: string, advice: string])[] = [
  [({ git }) => git, "it changed git's own state", SEND_AS_WRITE],
  [outsideWorkspace, "it changed files outside the workspace", LEAVE_OUT],
  [hiddenFiles, "it changed, moved or deleted files that the sandbox hides, of which it saw only stand-ins", LEAVE_OUT],
  [copiedStandIns, "it copied files that the sandbox hides, so these would hold only stand-ins", LEAVE_OUT],
  [archives, "it made compressed files, which may hold stand-ins for files that the sandbox hides", SEND_AS_WRITE],
  [changedByOthers, "someone else changed these files while it ran", "Look at them, and then send it again."],
  [
    ignoredFiles,
    "it wrote files that git ignores, as a build does, and the sandbox hides settings that a build may need",
    LEAVE_OUT,
  ],
  [halfOfMove, "it deleted files, and may have moved them to where the sandbox keeps nothing", SEND_AS_WRITE],
  [movedToDropped, "it moved files to a cache or a temporary folder, which the sandbox drops", SEND_AS_WRITE],
  [hardLinks, "it changed or made hard links, which the sandbox cannot keep joined", SEND_AS_WRITE],
  [setsUserId, "it made programs that would run with the user's rights for anyone", SEND_AS_WRITE],
  [beyondUndo, "undo could not take back its changes to these special or unreadable files", SEND_AS_WRITE],
];

export async function refusalOf(facts: Case): Promise<Refusal | undefined> {
  const { workspace } = facts.run.view;
  for (const [test, why, advice] of RULES) {
    const paths = await test(facts);
    if (paths.length > 0) return { why: `${why}: ${listOf(paths.toSorted(), workspace)}`, advice };
  }
  for (const [index, { path, after, tree = [] }] of facts.differences.entries()) {
    // The policy looks at the disk again after each pause.
    if (index % PATHS_AT_A_TIME === 0) await pauseIfBusy();
    // Packages come with files whose names are protected in a project, so only the packages themselves are looked at.
    const inner = DEPENDENCIES.test(path) ? tree.filter((it) => dirname(it.path) === path) : tree;
    for (const it of [path, ...inner.map((entry) => entry.path)]) {
      const why = facts.whyMayNotChange(it, { isLink: after?.isSymbolicLink() });
      const advice = 'Leave that out of the command. Only if no rule denies it, you may send it with access "write".';
      if (why) return { why: `it ${why}`, advice };
    }
  }
  // This spares reading the files. Whether they fit beside the earlier copies is found out when they are applied.
  if (bytesIn(facts.differences) <= UNDO_BUDGET_BYTES) return undefined;
  return { why: `undo keeps at most ${UNDO_BUDGET_BYTES / 2 ** 30} GB of old files`, advice: SEND_AS_WRITE };
}

const pathsWhere = (differences: readonly Difference[], test: (difference: Difference) => unknown): string[] =>
  differences.filter(test).map(({ path }) => path);

/** A file keeps this when it is moved. */
const stampOf = (stats: Stats | undefined): string => `${stats?.size} ${stats?.mtimeMs}`;

function outsideWorkspace({ differences, run }: Case): string[] {
  return pathsWhere(differences, ({ path }) => !isWithin(run.view.workspace, path));
}

function hiddenFiles({ differences, run: { masks } }: Case): string[] {
  const hidden = new Set([...masks.files, ...masks.folders]);
  return differences.flatMap(({ path, tree = [] }) => {
    // What is hidden in an installed package comes back with the next install.
    const paths = [path, ...(DEPENDENCIES.test(path) ? [] : tree.map((it) => it.path))];
    return paths.filter((it) => hidden.has(it));
  });
}

async function copiedStandIns({ differences, run: { masks, view } }: Case): Promise<string[]> {
  // A file of settings has a stand-in of its own, which lacks only the credentials.
  const own = masks.files.filter((path) => isWithin(view.root, path) && !path.includes("/.git/"));
  const texts = new Set([PLACEHOLDER, ...own.map((path) => readFileSync(onDisk(masks.layer + path), "utf8"))]);
  texts.delete("");
  // An archive or a listing of a hidden folder has the mark's name in it.
  const signs = [PLACEHOLDER, ...(masks.folders.length > 0 ? [`/${FOLDER_MARK}`] : [])];
  const copies: string[] = [];
  for (const { path, upper, before, after } of differences) {
    if (after && basename(path) === FOLDER_MARK) copies.push(dirname(path));
    if (!after?.isFile() || !isReadable(after)) continue;
    const isNew = signs.some((sign) => holds(upper, after, sign) && !(before?.isFile() && holds(path, before, sign)));
    const mayBeWhole = [...texts].some((text) => Buffer.byteLength(text) === after.size);
    if (isNew || (mayBeWhole && texts.has(readFileSync(onDisk(upper), "utf8")))) copies.push(path);
    await pauseIfBusy();
  }
  return copies;
}

/** A stand-in cannot be seen in these, so a backup would lack the hidden files without anyone knowing. */
function archives({ differences, run }: Case): string[] {
  if (!run.hidden.some(({ isOwn }) => isOwn)) return [];
  const moved = new Set(differences.map(({ before }) => stampOf(before)));
  return pathsWhere(
    differences,
    ({ path, after }) => after?.isFile() && COMPRESSED.test(path) && !moved.has(stampOf(after)),
  );
}

function holds(path: string, { size }: Stats, text: string): boolean {
  let tail: Buffer = Buffer.alloc(0);
  for (const piece of piecesOf(path, size)) {
    if (piece.includes(text) || Buffer.concat([tail, piece.subarray(0, text.length)]).includes(text)) return true;
    tail = piece.subarray(-text.length);
  }
  return false;
}

function changedByOthers({ differences, touched, run }: Case): string[] {
  const { startedAt } = run;
  return pathsWhere([...differences, ...touched], ({ path, before, after }) => {
    // A folder's time also changes with its entries, which are looked at one by one.
    if (before) return before.ctimeMs > startedAt && (!before.isDirectory() || after?.isDirectory());
    // The path looks new, but the command may have changed what someone else has since deleted.
    const folder = statsOf(dirname(path));
    return !!folder && folder.ctimeMs > startedAt && run.mayHaveVanished(path);
  });
}

async function ignoredFiles({ differences, run }: Case): Promise<string[]> {
  // Git refuses to look below what is still a symlink on the real disk.
  const links = pathsWhere(differences, ({ before, after }) => before?.isSymbolicLink() && after?.isDirectory());
  const files = pathsWhere(
    differences,
    ({ path, after }) => after && !after.isDirectory() && !links.some((it) => isWithin(it, path)),
  );
  const ignored: string[] = [];
  for (const [top, paths] of groupBy(files, (path) => repositoryOf(run, path)))
    for (const path of top ? await ignoredAmong(top, paths) : []) ignored.push(path);
  const tracked = await trackedIn(run, ignored);
  return ignored.filter((path) => !tracked.has(path));
}

function halfOfMove({ differences, leftovers }: Case): readonly string[] {
  return differences.some(({ after }) => !after) ? leftovers : [];
}

async function movedToDropped({ differences, dropped, run }: Case): Promise<string[]> {
  const stampsIn = (path: string): string[] => {
    const stats = statsOf(path);
    return stats?.isDirectory() ? (namesIn(path) ?? []).flatMap((it) => stampsIn(`${path}/${it}`)) : [stampOf(stats)];
  };
  const gone = differences.flatMap((it) => it.tree ?? it).filter((it) => it.before?.isFile() && !it.after?.isFile());
  const stamps = new Set(gone.length > 0 ? dropped.flatMap(stampsIn) : []);
  const moved = pathsWhere(gone, ({ before }) => stamps.has(stampOf(before)));
  // A cache that moves along with its folder may go.
  const tracked = await trackedIn(run, moved);
  return moved.filter((path) => tracked.has(path) || !isInCache(path));
}

function hardLinks({ differences }: Case): string[] {
  const isLinked = (stats: Stats | undefined): boolean => !!stats?.isFile() && stats.nlink > 1;
  return pathsWhere(differences, ({ before, after }) => isLinked(after) || (isLinked(before) && after?.isFile()));
}

function setsUserId({ differences }: Case): string[] {
  return pathsWhere(differences, ({ after }) => after?.isFile() && after.mode & 0o6000);
}

const isReadable = (stats: Stats): boolean =>
  stats.isDirectory()
    ? (stats.mode & 0o500) === 0o500
    : stats.isSymbolicLink() || (stats.isFile() && !!(stats.mode & 0o400));

function beyondUndo({ differences, run }: Case): string[] {
  return pathsWhere(
    differences,
    ({ path, before, after }) => path === run.view.workspace || [before, after].some((it) => it && !isReadable(it)),
  );
}
