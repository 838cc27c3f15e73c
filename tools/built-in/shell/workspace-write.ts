import { lutimesSync } from "node:fs";
import { isFolder, type Step, worthNaming } from "../../../src/contract/changes.ts";
import { attempt, messageOf } from "../../../src/contract/errors.ts";
import type { ToolContext } from "../../../src/contract/tool.ts";
import { onDisk } from "../../../src/workspace/disk.ts";
import { isWithin } from "../../../src/workspace/identity.ts";
import { stateOf } from "../../../src/workspace/path-state.ts";
import { DamagedFileError } from "../../../src/workspace/replace-file.ts";
import { treeName } from "../../../src/workspace/undo-folder.ts";
import type { ProgramExit } from "../../process/run-program.ts";
import type { Difference } from "../../process/sandbox/changes.ts";
import { hiddenNotes, listOf } from "../../process/sandbox/notes.ts";
import { trackedAmong } from "../../process/sandbox/repository.ts";
import type { EndedRun } from "../../process/sandbox/types.ts";
import {
  bytesIn,
  changesOf,
  type Refusal,
  refusalOf,
  type WorkspaceChanges,
  withDeletedContents,
} from "../../process/sandbox/workspace-changes.ts";
import type { Verdict } from "./stages.ts";

const AS_WRITE = 'Send it again with access "write".';

/** Says what an overlay cannot do, if the output has its error. A command may go on after one, and exit with 0. */
function limitMetIn(output: string): Refusal | undefined {
  // `mv` copies a folder that it cannot rename, but most other programs fail.
  if (/Invalid cross-device link|EXDEV: cross-device link/i.test(output))
    return { why: "the sandbox lets only mv rename a folder", advice: 'Use mv, or send it again with access "write".' };
  if (/^mv: cannot remove /m.test(output))
    return { why: "the sandbox cannot move a folder that is read-only, or that holds a hidden one", advice: AS_WRITE };
  if (/Value too large for defined data type/i.test(output))
    return { why: "the sandbox cannot change what belongs to another user or group", advice: AS_WRITE };
  return undefined;
}

/** Applies all that a `workspace-write` command changed to the real workspace, or else none of it. */
export async function applyOrDrop(
  run: EndedRun<ProgramExit>,
  hasFailed: boolean,
  context: ToolContext,
): Promise<Verdict> {
  const { hasWritten, root, whyCommandMayNotChange } = context;
  const note = (start: string, paths: readonly string[]): string[] =>
    paths.length > 0 ? [`${start}: ${listOf(paths, root)}.`] : [];
  let changes: WorkspaceChanges | undefined;
  const refused = ({ why, advice }: Refusal, remarks: readonly string[] = []): Verdict => {
    const files = changes?.differences.filter(({ before, after }) => before || !after?.isDirectory()) ?? [];
    const dropped = note(" It would have changed", files.map(({ path }) => path).sort()).join("");
    return { isError: true, notes: [...remarks, `[Nothing was changed, because ${why}.${dropped} ${advice}]`] };
  };
  try {
    changes = await changesOf(run, hasWritten);
    const { text } = run.ended.capture;
    const limit = limitMetIn(text);
    if (limit) return refused(limit);
    if (context.signal.aborted) return refused({ why: "it was interrupted", advice: "It can be sent again as it is." });
    if (hasFailed) {
      const hidden = hiddenNotes(run.hidden, { workspace: root, hasWritten, failure: text });
      return refused({ why: "it failed", advice: adviceOnFailure(run.ended, changes) }, hidden);
    }
    const differences = await withDeletedContents(changes.differences, run, hasWritten);
    // A search-and-replace has missed the hidden files that git tracks, so the result has to name them.
    const hidden = run.hidden.map(({ path }) => path).filter((path) => isWithin(run.view.workspace, path));
    const [refusal, unseen] = await Promise.all([
      refusalOf({ ...changes, differences, run, whyMayNotChange: whyCommandMayNotChange }),
      trackedAmong(run.masks.repositories, hidden),
    ]);
    if (refusal) return refused(refusal);
    const steps: Step[] = [];
    for (const difference of differences) steps.push(await stepFor(difference));
    if (steps.length > 0) await context.applyChanges(steps);
    passOnTimes(changes.touched, context);
    const applied = Object.entries(pathsByVerb(steps)).flatMap(([verb, paths]) => note(verb, paths.sort()));
    const notes = [
      ...note("The sandbox hides these tracked files, so the command did not see them", [...unseen].sort()),
      ...note("The sandbox dropped what it wrote outside the workspace", changes.leftovers),
      applied.join(" ") || "It changed no file.",
    ];
    return { isError: false, notes: notes.map((text) => `[${text}]`) };
  } catch (error) {
    if (error instanceof DamagedFileError) return { isError: true, notes: [`[${error.message}]`] };
    const advice = `${messageOf(error)} Put that right and send it again, or send it with access "write".`;
    return refused({ why: "its changes could not be applied", advice });
  }
}

function adviceOnFailure({ code }: ProgramExit, { differences }: WorkspaceChanges): string {
  if (code === undefined) return "It has to run to its end for its changes to be kept.";
  const forFixer =
    differences.length > 0 ? "To keep what a fixer has done although problems remain, add || true. " : "";
  return `${forFixer}It ran in the sandbox: no network, no daemons or jobs, no secrets, little of HOME. If it failed for that, send it again with access "write".`;
}

async function stepFor({ path, upper, before, after, tree }: Difference): Promise<Step> {
  return {
    path,
    before: tree ? { kind: "tree", copy: treeName(bytesIn(tree)) } : await stateOf(path, before),
    after: await stateOf(upper, after),
    found: before,
    ...(after?.isFile() && { copy: upper, mtimeMs: after.mtimeMs }),
  };
}

/** A new time is no change that anyone would see or undo, but `touch` is there to make a build tool notice it. */
function passOnTimes(touched: readonly Difference[], { whyCommandMayNotChange }: ToolContext): void {
  for (const { path, before, after } of touched) {
    if (!after || after.mtimeMs === before?.mtimeMs || whyCommandMayNotChange(path)) continue;
    attempt(() => lutimesSync(onDisk(path), after.atimeMs / 1000, after.mtimeMs / 1000));
  }
}

function pathsByVerb(steps: readonly Step[]): Record<string, string[]> {
  const paths: Record<"Changed" | "Created" | "Deleted", string[]> = { Changed: [], Created: [], Deleted: [] };
  for (const { path, before, after } of worthNaming(steps)) {
    const name = isFolder(after ?? before) ? `${path}/` : path;
    if (!after) paths.Deleted.push(name);
    else paths[before ? "Changed" : "Created"].push(name);
  }
  return paths;
}
