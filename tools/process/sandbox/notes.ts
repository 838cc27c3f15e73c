// The notes that tell the model what the sandbox dropped and hid.

import { basename } from "node:path";
import { groupBy } from "../../../src/contract/collections.ts";
import type { DroppedFile } from "../../../src/contract/footprint.ts";
import { namesWithin } from "../../../src/contract/text.ts";
import { displayPath, isWithin } from "../../../src/workspace/identity.ts";
import { failsCheck } from "./dropped.ts";
import { holdsFile } from "./paths.ts";
import type { HasWritten, HiddenFile } from "./types.ts";

const MAX_NAMED = 20;

export const RAN_IN_SANDBOX =
  '[This ran in the sandbox: no lasting writes, no network, no daemons or jobs, no secrets, little of HOME. If it failed for that, send it again with access "write", or "remote-read" if it only asks the network.]';

/** Says which changes the sandbox dropped. `again` says how to make them for real. */
export function droppedNotes(dropped: readonly DroppedFile[], workspace: string, again: string): string[] {
  const list = (isWanted: (file: DroppedFile) => boolean): string => {
    const paths = dropped.filter(isWanted).map(({ path }) => path);
    return listOf(byFolder(paths, workspace), workspace);
  };
  const elsewhere = list(({ kind }) => kind === "elsewhere");
  const others = list(({ kind }) => kind === "untracked" || kind === "ignored");
  const sources = list(failsCheck);
  return [
    elsewhere && `[The sandbox dropped what it wrote outside the workspace: ${elsewhere}.]`,
    others &&
      `[The sandbox dropped its changes to ignored or untracked files, so no other call has seen them: ${others}.${sources ? "" : ` ${again}`}]`,
    sources && `[It ran in the sandbox, but changed files. These changes were dropped: ${sources}. ${again}]`,
  ].filter(Boolean);
}

/** Sorts the paths. In a long list, one entry stands for all the files of a crowded folder at the workspace's top. */
function byFolder(paths: readonly string[], workspace: string): string[] {
  if (paths.length <= MAX_NAMED) return paths.toSorted();
  const folderOf = (path: string): string =>
    (isWithin(workspace, path) && path.slice(0, path.indexOf("/", workspace.length + 1) + 1)) || path;
  const groups = [...groupBy(paths.toSorted(), folderOf)];
  return groups.flatMap(([top, files]) => (files.length > MAX_NAMED / 2 ? `${top} (${files.length} files)` : files));
}

/** Names the hidden files that matter to a result. `failure` is the output of a command that failed. */
export function hiddenNotes(
  hidden: readonly HiddenFile[],
  { workspace, hasWritten, failure }: { workspace: string; hasWritten: HasWritten; failure?: string },
): string[] {
  const unnamed = new Set(hidden);
  const take = (isWanted: (file: HiddenFile) => boolean): string => {
    const taken = [...unnamed].filter(isWanted);
    for (const file of taken) unnamed.delete(file);
    const paths = likeliestFirst(taken, failure).map(({ path }) => path);
    return listOf(paths, workspace);
  };
  // A test runner silently skips a hidden file.
  const code = take(({ isCode }) => isCode);
  const changed = take(({ path, isChanged }) => isChanged || holdsFile(path, hasWritten));
  const needed = take((file) => failure !== undefined && mayExplain(file, failure));
  return [
    code && `[The sandbox hid these source files as secrets, so their code did not run: ${code}.]`,
    changed &&
      `[These files have changed, but the sandbox hides them, so neither git nor any other program here saw their changes: ${changed}.]`,
    needed && `[The sandbox hid these files, which the command may have needed: ${needed}.]`,
  ].filter(Boolean);
}

const isNamedIn = (output: string, { path }: HiddenFile): boolean => output.includes(basename(path));

/** Whether a hidden file may be why a command failed with this output. */
export const mayExplain = (file: HiddenFile, output: string): boolean => file.isOwn || isNamedIn(output, file);

/** The files that the output names come first, and then those nearest to the top. */
export function likeliestFirst(files: readonly HiddenFile[], output = ""): HiddenFile[] {
  const rank = (file: HiddenFile): number => (isNamedIn(output, file) ? 0 : file.path.split("/").length);
  return files.toSorted((a, b) => rank(a) - rank(b));
}

export function listOf(paths: readonly string[], workspace: string): string {
  const names = paths.map((path) => displayPath(workspace, path));
  return namesWithin(names, MAX_NAMED);
}
