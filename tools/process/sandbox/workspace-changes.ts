// Works out what a `workspace-write` command changed, and the reasons for which none of that may be applied.

import { readFileSync, type Stats } from "node:fs";
import { basename, dirname, join } from "node:path";
import { foldersAbove } from "../../../src/contract/changes.ts";
import { sumOf } from "../../../src/contract/collections.ts";
import type { ToolContext } from "../../../src/contract/tool.ts";
import { namesIn, onDisk, statsOf } from "../../../src/workspace/disk.ts";
import { isWithin } from "../../../src/workspace/identity.ts";
import { pauseIfBusy, piecesOf } from "../../../src/workspace/path-state.ts";
import { UNDO_BUDGET_BYTES } from "../../../src/workspace/undo-folder.ts";
import { CACHE, type Changes, changesIn, type Difference, isSame, isToolState, pathsOf } from "./changes.ts";
import { listOf } from "./notes.ts";
import { filesAt, isWithinAny } from "./paths.ts";
import { ignoredAmong, topOf, trackedAmong } from "./repository.ts";
import { type EndedRun, FOLDER_MARK, type HasWritten, PLACEHOLDER } from "./types.ts";
import { isInstalled } from "./view.ts";

/** `git` has the changed files of git's own state. What was written in the folders of programs is among `leftovers`. */
export type WorkspaceChanges = Changes & { readonly git: readonly string[] };

/** Folders that an install or a build makes again. Git has to ignore one too, before it is treated as such. */
const REBUILT =
  /\/(node_modules|bower_components|\.?venv|\.tox|\.nox|vendor|Pods|target|dist|build|out|coverage|__pycache__|\.(next|nuxt|svelte-kit|gradle|turbo|cache|parcel-cache|mypy_cache))(\/|$)/;
/** Outside a repository, only these names say so clearly enough. */
const DEPENDENCIES = /\/(node_modules|bower_components|\.?venv|\.tox|\.nox)(\/|$)/;
/** A smaller folder is recorded file by file, like any other. */
const TREE_FROM = { entries: 1000, bytes: 20 * 2 ** 20 };

export async function changesOf(run: EndedRun, hasWritten: HasWritten): Promise<WorkspaceChanges> {
  const { view, masks } = run;
  const isGits = (path: string): boolean => /\/\.git(\/|$)/.test(path) || isWithinAny(view.gitFolders, path);
  const isDropped = (written: Difference): boolean =>
    isCache(written) && (isGits(written.path) || addsAnything(written));
  const { differences, ...found } = await changesIn(run, isDropped);
  const caches = found.caches.filter(({ path }) => !isGits(path));

  // A source file is no cache, whatever its name or its folder.
  const tracked = await trackedAmong(masks.repositories, pathsOf(caches));
  const holdsTracked = foldersAbove(tracked);
  const rescue = (written: Difference): void => {
    const { path, upper, before, children } = written;
    const isSource = tracked.has(path) || holdsTracked.has(path) || hasWritten(path);
    if (children) children.forEach(rescue);
    else if (before && isSource && !isSame(upper, path)) differences.push(written);
  };
  caches.forEach(rescue);

  const masked = new Set(masks.files);
  return {
    differences: differences.filter(({ path }) => !isGits(path) && !isInstalled(path, view)),
    touched: found.touched.filter(({ path }) => !isGits(path) && !masked.has(path)),
    caches,
    git: pathsOf(differences).filter(isGits),
    leftovers: [...found.leftovers, ...pathsOf(differences).filter((path) => isInstalled(path, view))],
  };
}

const isCargoTarget = (path: string): boolean =>
  basename(path) === "target" && !!(statsOf(join(dirname(path), "Cargo.toml")) ?? statsOf(join(path, "CACHEDIR.TAG")));

const isInCache = (path: string): boolean =>
  [path, ...foldersAbove([path])].some((it) => CACHE.test(it) || isCargoTarget(it));

const isCache = ({ path, upper, after }: Difference): boolean =>
  CACHE.test(path) || (!!after?.isDirectory() && (isCargoTarget(path) || isCargoTarget(upper)));

/** A command that only deletes from a cache means to clean it, and that is applied. */
const addsAnything = ({ before, after, children }: Difference): boolean =>
  !!after && (!before?.isDirectory() || !after.isDirectory() || !!children?.some(addsAnything));

/** Adds all that was in each folder that is gone. A large folder of dependencies or builds stays one difference. */
export async function withDeletedContents(
  differences: readonly Difference[],
  run: EndedRun,
  hasWritten: HasWritten,
): Promise<Difference[]> {
  const tops = run.masks.repositories;
  const isRebuilt = async (path: string, contents: readonly Difference[]): Promise<boolean> => {
    const own = path.slice(run.view.workspace.length);
    if (contents.length < TREE_FROM.entries && bytesIn(contents) < TREE_FROM.bytes) return false;
    if (contents.some((it) => it.path.endsWith("/.git") || hasWritten(it.path))) return false;
    if (!topOf(tops, path)) return DEPENDENCIES.test(own) || isCargoTarget(path);
    return (await ignoredAmong(tops, [path])).size > 0 && (await trackedAmong(tops, [path])).size === 0;
  };
  /** `mayBeTree` is false below a folder that has been looked at as a whole, so that git is asked only once. */
  const expand = async (difference: Difference, mayBeTree: boolean): Promise<Difference[]> => {
    const { path, before, after } = difference;
    if (!before?.isDirectory() || after?.isDirectory()) return [difference];
    const isCandidate = mayBeTree && !after && REBUILT.test(path.slice(run.view.workspace.length));
    const names = namesIn(path);
    if (!names) throw new Error(`${path} cannot be listed, so deleting it could not be undone.`);
    const contents: Difference[] = [];
    for (const name of names) {
      const inner = { path: `${path}/${name}`, upper: "", before: statsOf(`${path}/${name}`), after: undefined };
      for (const found of inner.before ? await expand(inner, mayBeTree && !isCandidate) : []) contents.push(found);
      await pauseIfBusy();
    }
    const isTree = isCandidate && (await isRebuilt(path, contents));
    return isTree ? [{ ...difference, tree: contents }] : [difference, ...contents];
  };
  const all: Difference[][] = [];
  for (const difference of differences) all.push(await expand(difference, true));
  return all.flat();
}

/** The size of the files that were at these paths. */
export const bytesIn = (differences: readonly Difference[]): number =>
  sumOf(differences, ({ before }) => (before?.isFile() ? before.size : 0));

/** `why` completes the sentence "Nothing was changed, because …", and `advice` says what to send instead. */
export type Refusal = { readonly why: string; readonly advice: string };

interface Case extends WorkspaceChanges {
  readonly run: EndedRun;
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
    for (const it of [path, ...pathsOf(inner)]) {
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
  pathsOf(differences.filter(test));

/** A file keeps this when it is moved. */
const stampOf = (stats: Stats | undefined): string => `${stats?.size} ${stats?.mtimeMs}`;

function outsideWorkspace({ differences, run }: Case): string[] {
  return pathsWhere(differences, ({ path }) => !isWithin(run.view.workspace, path));
}

function hiddenFiles({ differences, run: { masks } }: Case): string[] {
  const hidden = new Set([...masks.files, ...masks.folders]);
  // What is hidden in an installed package comes back with the next install.
  const all = differences.flatMap((it) => [it, ...(DEPENDENCIES.test(it.path) ? [] : (it.tree ?? []))]);
  return pathsWhere(all, ({ path }) => hidden.has(path));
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
  const written = differences.filter(({ after }) => after?.isFile() && !moved.has(stampOf(after)));
  return pathsWhere(written, ({ path }) => COMPRESSED.test(path));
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
  const written = pathsWhere(differences, ({ after }) => after && !after.isDirectory());
  const files = written.filter((path) => !isWithinAny(links, path));
  const ignored = [...(await ignoredAmong(run.masks.repositories, files))];
  const tracked = await trackedAmong(run.masks.repositories, ignored);
  return ignored.filter((path) => !tracked.has(path));
}

function halfOfMove({ differences, leftovers }: Case): readonly string[] {
  return differences.some(({ after }) => !after) ? leftovers : [];
}

async function movedToDropped({ differences, caches, run }: Case): Promise<string[]> {
  const toolState = [...run.layers].flatMap(([folder, upper]) => (isToolState(folder, run.view) ? upper : []));
  const dropped = [...caches.map(({ upper }) => upper), ...toolState, ...(run.elsewhere ? [run.elsewhere] : [])];
  const gone = differences.flatMap((it) => it.tree ?? it).filter((it) => it.before?.isFile() && !it.after?.isFile());
  const files = gone.length > 0 ? dropped.flatMap((path) => filesAt(path)) : [];
  const stamps = new Set(files.map(statsOf).map(stampOf));
  const moved = pathsWhere(gone, ({ before }) => stamps.has(stampOf(before)));
  // A cache that moves along with its folder may go.
  const tracked = await trackedAmong(run.masks.repositories, moved);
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
  const isLost = ({ before, after }: Difference): boolean => [before, after].some((it) => it && !isReadable(it));
  return pathsWhere(differences, (difference) => difference.path === run.view.workspace || isLost(difference));
}
