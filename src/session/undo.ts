import { statSync } from "node:fs";
import { readFile, rm, utimes } from "node:fs/promises";
import { digestIn, isFolder, type Step, worthNaming } from "../contract/changes.ts";
import { messageOf } from "../contract/errors.ts";
import type { UndoneFile, UndoReport } from "../contract/reports.ts";
import { keepFirst } from "../contract/text.ts";
import { userMessage } from "../loop/messages.ts";
import { undoneNote } from "../loop/notes.ts";
import { digestOf } from "../workspace/digest.ts";
import { displayPath } from "../workspace/identity.ts";
import { withLockedFile } from "../workspace/locked-file.ts";
import { isRealFolder } from "../workspace/path-state.ts";
import { CHANGED_SINCE, takeStepsBack } from "../workspace/revert.ts";
import { UndoFolder } from "../workspace/undo-folder.ts";
import {
  changedTurnsFrom,
  latestChangedTurn,
  type OtherAction,
  promptOf,
  turnName,
  type UndoTarget,
} from "./changed-turn.ts";
import { changesByHooks } from "./hook-changes.ts";
import { resumeSession, type Session } from "./session.ts";
import { type FilePlan, planUndo } from "./undo-plan.ts";

export interface UndoOptions {
  /** The conversation that this process has open, if any. Only its own turns are then reverted. */
  readonly open?: Session;
  /** Reverts this turn of the open conversation, counted from 1, and all later ones. The default is the latest. */
  readonly fromTurn?: number;
  /** Only reports what would happen. */
  readonly dryRun?: boolean;
  /** Gives up on the files that are left, so that the next undo reaches an older turn. */
  readonly skip?: boolean;
  /** Reverts committed work, and passes over turns that cannot be reverted, without asking. */
  readonly yes?: boolean;
  /** Asks about either of those. Without it and without `yes`, such an undo is refused. */
  readonly confirm?: (preview: UndoReport) => Promise<boolean>;
}

/** The model is told of at most this many reverted paths by name. */
const MAX_PATHS_IN_NOTE = 100;

/**
 * Reverts the latest turn or `map` run that changed files and has not been undone. It returns nothing if there is
 * none. A file that is left keeps its turn open, so that trying again never reverts an older turn.
 */
export async function undo(root: string, options: UndoOptions = {}): Promise<UndoReport | undefined> {
  const { open, dryRun, skip, yes, confirm } = options;
  const target = targetOf(root, options);
  if (!target) return undefined;
  // Skipping is also the way to get past committed work without reverting it.
  const plans = (await planUndo(target)).map((plan) => (skip && !yes ? leaveIfCommitted(plan) : plan));
  const byHooks = await changesByHooks(target, root);
  const preview = reportOf(target, plans, byHooks, "dry_run", root);
  if (dryRun) return preview;
  if (!yes && (preview.passes_over || preview.files.some(({ committed }) => committed))) {
    if (!confirm) return { ...preview, outcome: "refused" };
    if (!(await confirm(preview))) return { ...preview, outcome: "declined" };
  }

  const { stored } = target;
  const { mtime } = statSync(stored.journal);
  const session = open ?? resumeSession(stored, root, () => {});
  try {
    const outcomes = await carryOut(plans, new UndoFolder(stored.undoFolder), root);
    const report = reportOf(target, outcomes, byHooks, "done", root);
    const settled = outcomes.flatMap((plan) => (skip || isSettled(plan, outcomes) ? plan.paths : []));
    recordUndo(session, target, new Set(settled), root);
    const paths = report.files.flatMap(({ path, status }) =>
      status === "restored" || status === "removed" ? path : [],
    );
    // Otherwise the model would go on as if its edits were still there.
    if (paths.length > 0 && report.map === undefined && !session.history.awaitsServer) {
      session.history.add(userMessage(undoneNote(keepFirst(paths, MAX_PATHS_IN_NOTE))));
    }
    const unsaved = await session.journal.commit().then(() => undefined, messageOf);
    return { ...report, ...(unsaved && { unsaved }) };
  } finally {
    if (session !== open) {
      session.close();
      // An undo does not make this the conversation that --continue finds.
      await utimes(stored.journal, new Date(), mtime).catch(() => {});
    }
  }
}

function targetOf(root: string, { open, fromTurn }: UndoOptions): UndoTarget | undefined {
  if (!open) return latestChangedTurn(root);
  // A conversation has no journal until its first turn.
  if (!open.stored || !statSync(open.stored.journal, { throwIfNoEntry: false })) return undefined;
  return fromTurn === undefined ? latestChangedTurn(root, open.stored) : changedTurnsFrom(fromTurn, open.stored, root);
}

function leaveIfCommitted(plan: FilePlan): FilePlan {
  return plan.action === "revert" && plan.committed ? { ...plan, action: "leave", why: plan.committed } : plan;
}

/** A folder that the turn made stays to be removed, for as long as a file in it is left. */
function isSettled({ action, paths: [path], before, after }: FilePlan, all: readonly FilePlan[]): boolean {
  if (action === "leave") return false;
  const isMadeFolder = before === null && isFolder(after);
  return !isMadeFolder || !all.some((it) => it.action === "leave" && it.paths[0].startsWith(`${path}/`));
}

function recordUndo({ history }: Session, target: UndoTarget, settled: ReadonlySet<string>, root: string): void {
  const passed = target.passedOver.length > 0 ? target.passedOver.map(turnName) : undefined;
  for (const turn of new Set(target.changes.map((change) => change.turn))) {
    const own = target.changes.filter((change) => change.turn === turn && settled.has(change.path));
    history.record({ type: "undo", turn, paths: [...new Set(own.map(({ path }) => displayPath(root, path)))], passed });
  }
}

/** Returns the plans as they turned out. */
async function carryOut(plans: readonly FilePlan[], copies: UndoFolder, root: string): Promise<FilePlan[]> {
  const left = new Map<string, string>();
  const steps: Step[] = [];
  for (const plan of plans) {
    copies.unlinkFrom(plan.paths[0], plan.before);
    if (plan.action !== "revert" || !plan.step) continue;
    if (!plan.isEdit || (plan.before === null && plan.paths.length === 1)) steps.push(plan.step);
    else await revertEdit(plan.step, plan.paths).catch((error) => left.set(plan.paths[0], messageOf(error)));
  }
  for (const [path, why] of await takeStepsBack(root, steps)) left.set(path, why);
  return plans.map((plan) => {
    const why = left.get(plan.paths[0]);
    if (why !== undefined) return { ...plan, action: plan.before?.kind === "tree" ? "skip" : "leave", why };
    const stays = plan.action === "revert" && plan.step?.after === null && isRealFolder(plan.paths[0]);
    return stays ? { ...plan, action: "skip", why: "it holds other files" } : plan;
  });
}

function revertEdit({ path, before, copy }: Step, names: readonly string[]): Promise<void> {
  return withLockedFile(path, { name: "it" }, async ({ bytes, replace, remove }) => {
    // The user may have taken a long time to answer.
    if ((bytes ? digestOf(bytes) : null) !== digestIn(before)) throw new Error(CHANGED_SINCE);
    if (copy) return replace(await readFile(copy));
    remove();
    for (const link of names.slice(1)) await rm(link);
  });
}

function reportOf(
  target: UndoTarget,
  plans: readonly FilePlan[],
  byHooks: UndoReport["not_reverted"],
  outcome: UndoReport["outcome"],
  root: string,
): UndoReport {
  const { stored, header, turn, at, lastTurn, otherActions, passedOver } = target;
  const all = plans.flatMap((plan) => plan.paths.map((path) => ({ ...plan, path })));
  // What the turn both made and deleted is no news.
  const changed = all.filter((it) => it.before || it.after || it.action !== "revert");
  const named = new Set(worthNaming(changed));
  const files = changed
    .filter((plan) => named.has(plan) || plan.action !== "revert")
    .map((plan): UndoneFile => {
      const path = displayPath(root, plan.path) + (isFolder(plan.before ?? plan.after) ? "/" : "");
      if (plan.action !== "revert")
        return { path, status: plan.action === "leave" ? "left" : "skipped", why: plan.why };
      const status = plan.before === null ? "removed" : "restored";
      return { path, status, ...(plan.committed && { committed: true, why: plan.committed }) };
    });
  const listed = (actions: readonly OtherAction[]): UndoReport["not_reverted"] =>
    actions.map(({ call: { name, summary } }) => ({ name, summary }));
  return {
    id: stored.id,
    turn,
    ...(header?.map === undefined ? { prompt: promptOf(target, turn) } : { map: header.map }),
    changed_at: new Date(at).toISOString(),
    outcome,
    files,
    not_reverted: [
      ...byHooks,
      ...listed(otherActions.filter((action) => action.turn >= turn && action.turn <= lastTurn)),
    ],
    ...(passedOver.length > 0 && { passes_over: passedOver.map((it) => ({ ...it, actions: listed(it.actions) })) }),
  };
}
