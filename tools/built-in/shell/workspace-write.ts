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
import { hiddenNotes, listOf } from "../../process/sandbox/notes.ts";
import { refusalOf } from "../../process/sandbox/refusals.ts";
import type { EndedRun } from "../../process/sandbox/sandbox.ts";
import {
  bytesIn,
  changesOf,
  type Difference,
  trackedIn,
  type WorkspaceChanges,
  withDeletedContents,
} from "../../process/sandbox/workspace-changes.ts";

type Run = EndedRun<ProgramExit>;

/** What became of a command's changes, in notes for the model. */
export interface Outcome {
  readonly isApplied: boolean;
  readonly notes: readonly string[];
}

/** What an overlay cannot do, by the error that it causes. A command may go on after such an error, and exit with 0. */
const LIMITS = [
  {
    // `mv` copies a folder that it cannot rename, but most other programs fail.
    error: /Invalid cross-device link|EXDEV: cross-device link/i,
    why: "the sandbox lets only mv rename a folder",
    advice: 'Use mv, or send it again with access "write".',
  },
  {
    error: /^mv: cannot remove /m,
    why: "the sandbox cannot move a folder that is read-only, or that holds a hidden one",
    advice: 'Send it again with access "write".',
  },
  {
    error: /Value too large for defined data type/i,
    why: "the sandbox cannot change what belongs to another user or group",
    advice: 'Send it again with access "write".',
  },
];

/** Applies all that a `workspace-write` command changed to the real workspace, or else none of it. */
export async function applyOrDrop(run: Run, hasFailed: boolean, context: ToolContext): Promise<Outcome> {
  const { hasWritten, root } = context;
  const refused = (why: string, advice: string, changes?: WorkspaceChanges): Outcome => {
    const paths = changes?.differences.flatMap(({ path, before, after }) =>
      before || !after?.isDirectory() ? path : [],
    );
    const dropped = paths?.length ? ` It would have changed: ${listOf(paths.sort(), root)}.` : "";
    return { isApplied: false, notes: [`[Nothing was changed, because ${why}.${dropped} ${advice}]`] };
  };
  let changes: WorkspaceChanges | undefined;
  try {
    changes = await changesOf(run, hasWritten);
    const { text } = run.ended.capture;
    const limit = LIMITS.find(({ error }) => error.test(text));
    if (limit) return refused(limit.why, limit.advice, changes);
    if (context.signal.aborted) return refused("it was interrupted", "It can be sent again as it is.", changes);
    if (hasFailed) {
      const hidden = hiddenNotes(run.hidden, { workspace: root, hasWritten, failure: text });
      const { notes } = refused("it failed", adviceOnFailure(run.ended, changes), changes);
      return { isApplied: false, notes: [...hidden, ...notes] };
    }
    const differences = await withDeletedContents(changes.differences, run, hasWritten);
    const [refusal, unseen] = await Promise.all([
      refusalOf({ ...changes, differences, run, whyMayNotChange: context.whyCommandMayNotChange }),
      hiddenTrackedFiles(run),
    ]);
    if (refusal) return refused(refusal.why, refusal.advice, changes);
    const steps = await stepsFor(differences);
    if (steps.length > 0) await context.applyChanges(steps);
    passOnTimes(changes.touched, context);
    const notes = [
      unseen.length > 0 &&
        `[The sandbox hides these tracked files, so the command did not see them: ${listOf(unseen, root)}.]`,
      changes.leftovers.length > 0 &&
        `[The sandbox dropped what it wrote outside the workspace: ${listOf(changes.leftovers, root)}.]`,
      appliedNote(steps, root),
    ];
    return { isApplied: true, notes: notes.filter((note) => note !== false) };
  } catch (error) {
    if (error instanceof DamagedFileError) return { isApplied: false, notes: [`[${error.message}]`] };
    const advice = `${messageOf(error)} Put that right and send it again, or send it with access "write".`;
    return refused("its changes could not be applied", advice, changes);
  }
}

function adviceOnFailure({ code }: ProgramExit, { differences }: WorkspaceChanges): string {
  if (code === undefined) return "It has to run to its end for its changes to be kept.";
  const mayBeFixer = differences.length > 0;
  return [
    mayBeFixer ? "To keep what a fixer has done although problems remain, add || true." : "",
    'It ran in the sandbox: no network, no daemons or jobs, no secrets, little of HOME. If it failed for that, send it again with access "write".',
  ]
    .join(" ")
    .trim();
}

/** A search-and-replace has missed these files, so the result has to name them. */
async function hiddenTrackedFiles(run: Run): Promise<string[]> {
  const paths = run.hidden.map(({ path }) => path).filter((path) => isWithin(run.view.workspace, path));
  return [...(await trackedIn(run, paths))].sort();
}

async function stepsFor(differences: readonly Difference[]): Promise<Step[]> {
  const steps: Step[] = [];
  for (const { path, upper, before, after, tree } of differences) {
    steps.push({
      path,
      before: tree ? { kind: "tree", copy: treeName(bytesIn(tree)) } : await stateOf(path, before),
      after: await stateOf(upper, after),
      found: before,
      ...(after?.isFile() && { copy: upper, mtimeMs: after.mtimeMs }),
    });
  }
  return steps;
}

/** A new time is no change that anyone would see or undo, but `touch` is there to make a build tool notice it. */
function passOnTimes(touched: readonly Difference[], { whyCommandMayNotChange }: ToolContext): void {
  for (const { path, before, after } of touched) {
    if (!after || after.mtimeMs === before?.mtimeMs || whyCommandMayNotChange(path)) continue;
    attempt(() => lutimesSync(onDisk(path), after.atimeMs / 1000, after.mtimeMs / 1000));
  }
}

function appliedNote(steps: readonly Step[], root: string): string {
  const named = worthNaming(steps);
  const list = (verb: string, isWanted: (step: Step) => unknown): string[] => {
    const paths = named
      .filter(isWanted)
      .map(({ path, before, after }) => (isFolder(after ?? before) ? `${path}/` : path));
    return paths.length > 0 ? [`${verb}: ${listOf(paths.sort(), root)}.`] : [];
  };
  const lists = [
    ...list("Changed", ({ before, after }) => before && after),
    ...list("Created", ({ before }) => !before),
    ...list("Deleted", ({ after }) => !after),
  ];
  return lists.length > 0 ? `[${lists.join(" ")}]` : "[It changed no file.]";
}
