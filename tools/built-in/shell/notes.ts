import { displayPath } from "../../../src/workspace/identity.ts";
import type { DroppedChanges } from "../../process/sandbox/dropped.ts";

const MAX_NAMED = 20;

export const RAN_IN_SANDBOX =
  '[This ran in the sandbox: no lasting writes, no network, no daemons or jobs, no secrets, little of HOME. If it failed for that, send it again with access "write", or "remote-read" if it only asks the network.]';

/** Tells the model which changes the sandbox dropped. `again` says how to make them for real. */
export function droppedNotes(
  { files, ignored, elsewhere }: DroppedChanges,
  workspace: string,
  again = 'To keep them, send it again with access "write".',
): string[] {
  return [
    elsewhere.length > 0 &&
      `[The sandbox dropped what it wrote outside the workspace: ${listOf(elsewhere, workspace)}.]`,
    ignored.length > 0 &&
      `[The sandbox dropped its changes to ignored files, so no other call has seen them: ${listOf(ignored, workspace)}.${files.length > 0 ? "" : ` ${again}`}]`,
    files.length > 0 &&
      `[It ran in the sandbox, but changed files. These changes were dropped: ${listOf(files, workspace)}. ${again}]`,
  ].filter((note) => note !== false);
}

/** A test runner silently skips a hidden file, so the result has to name it. */
export function hiddenCodeNotes(paths: readonly string[], workspace: string): string[] {
  return paths.length > 0
    ? [`[The sandbox hid these source files as secrets, so their code did not run: ${listOf(paths, workspace)}.]`]
    : [];
}

export function racedNote(changed: readonly string[], workspace: string): string {
  return `[Files changed while commands that were said to change none ran beside other calls: ${listOf(changed, workspace)}. The results may differ from running the calls in order. A command that changes files needs access "write".]`;
}

function listOf(paths: readonly string[], workspace: string): string {
  const named = paths
    .toSorted()
    .slice(0, MAX_NAMED)
    .map((path) => displayPath(workspace, path));
  return named.join(", ") + (paths.length > named.length ? ` and ${paths.length - named.length} more` : "");
}
