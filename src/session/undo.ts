import { existsSync } from "node:fs";
import { readFile, rm } from "node:fs/promises";
import { digestIn, isFolder, type Step, worthNaming } from "../contract/changes.ts";
import { groupBy } from "../contract/collections.ts";
import { messageOf } from "../contract/errors.ts";
import type { UndoReport } from "../contract/reports.ts";
import { keepFirst } from "../contract/text.ts";
import { userMessage } from "../loop/messages.ts";
import { undoneNote } from "../loop/notes.ts";
import { digestOf } from "../workspace/digest.ts";
import { displayPath } from "../workspace/identity.ts";
import { withLockedFile } from "../workspace/locked-file.ts";
import { isRealFolder } from "../workspace/path-state.ts";
import { CHANGED_SINCE, takeStepsBack } from "../workspace/transition.ts";
import { UndoFolder } from "../workspace/undo-folder.ts";
import { changesByHooks } from "./hook-changes.ts";
import {
  changedTurnsFrom,
  lastChangeIn,
  latestChangedTurn,
  type OtherAction,
  promptOf,
  turnName,
  type UndoTarget,
} from "./saved-changes.ts";
import { resumeSession, type Session } from "./session.ts";
import { amend } from "./store.ts";
import { type FilePlan, giveUp, planUndo } from "./undo-plan.ts";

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
  const plans = await planUndo(target);
  // Skipping is also the way to get past committed work without reverting it.
  for (const plan of plans) if (skip && !yes && plan.outcome.committed) giveUp(plan, "left", plan.outcome.why ?? "");
  const preview = await previewOf(target, plans, root);
  if (dryRun) return preview;
  if (!yes && (preview.passes_over || preview.files.some(({ committed }) => committed))) {
    if (!confirm) return { ...preview, outcome: "refused" };
    if (!(await confirm(preview))) return { ...preview, outcome: "declined" };
  }

  const { stored, map } = target;
  const revertIn = async ({ history, journal }: Session): Promise<UndoReport> => {
    await carryOut(plans, new UndoFolder(stored.undoFolder), root);
    const settled = new Set(plans.flatMap((plan) => (skip || isSettled(plan, plans) ? plan.paths : [])));
    const passed = target.passedOver.length > 0 ? target.passedOver.map(turnName) : undefined;
    for (const [turn, changes] of groupBy(target.changes, (change) => change.turn)) {
      const paths = changes.flatMap(({ path }) => (settled.has(path) ? displayPath(root, path) : []));
      history.record({ type: "undo", turn, paths: [...new Set(paths)], passed });
    }
    const files = filesIn(plans, root);
    const reverted = files.filter(isReverted).map(({ path }) => path);
    // Otherwise the model would go on as if its edits were still there.
    if (reverted.length > 0 && map === undefined && !history.awaitsServer)
      history.add(userMessage(undoneNote(keepFirst(reverted, MAX_PATHS_IN_NOTE))));
    const unsaved = await journal.commit().then(() => undefined, messageOf);
    return { ...preview, outcome: "done", files, ...(unsaved && { unsaved }) };
  };
  return open ? revertIn(open) : amend(stored, () => resumeSession(stored, root, () => {}), revertIn);
}

function targetOf(root: string, { open, fromTurn }: UndoOptions): UndoTarget | undefined {
  if (!open) return latestChangedTurn(root);
  // A conversation has no journal until its first turn.
  if (!open.stored || !existsSync(open.stored.journal)) return undefined;
  return fromTurn === undefined ? latestChangedTurn(root, open.stored) : changedTurnsFrom(fromTurn, open.stored, root);
}

const isReverted = ({ status }: FilePlan["outcome"]): boolean => status === "restored" || status === "removed";

/** A folder that the turn made stays to be removed, for as long as a file in it is left. */
function isSettled({ outcome, paths: [path], before, after }: FilePlan, all: readonly FilePlan[]): boolean {
  if (outcome.status === "left") return false;
  const isMadeFolder = before === null && isFolder(after);
  return !isMadeFolder || !all.some((it) => it.outcome.status === "left" && it.paths[0].startsWith(`${path}/`));
}

/** Gives each plan the outcome that it turns out to have. */
async function carryOut(plans: readonly FilePlan[], copies: UndoFolder, root: string): Promise<void> {
  const steps: Step[] = [];
  for (const plan of plans) {
    const { paths, before, step, isEdit } = plan;
    copies.unlinkFrom(paths[0], before);
    if (!step) continue;
    if (!isEdit || (before === null && paths.length === 1)) steps.push(step);
    else await revertEdit(step, paths).catch((error) => giveUp(plan, "left", messageOf(error)));
  }
  const left = await takeStepsBack(root, steps);
  for (const plan of plans) {
    const why = left.get(plan.paths[0]);
    if (why !== undefined) giveUp(plan, plan.before?.kind === "tree" ? "skipped" : "left", why);
    else if (plan.step?.after === null && isRealFolder(plan.paths[0])) giveUp(plan, "skipped", "it holds other files");
  }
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

function filesIn(plans: readonly FilePlan[], root: string): UndoReport["files"] {
  const all = plans.flatMap((plan) => plan.paths.map((path) => ({ ...plan, path })));
  // What the turn both made and deleted is no news.
  const changed = all.filter(({ before, after, outcome }) => before || after || !isReverted(outcome));
  const named = new Set(worthNaming(changed));
  return changed
    .filter((plan) => named.has(plan) || !isReverted(plan.outcome))
    .map(({ path, before, after, outcome }) => ({
      path: displayPath(root, path) + (isFolder(before ?? after) ? "/" : ""),
      ...outcome,
    }));
}

async function previewOf(target: UndoTarget, plans: readonly FilePlan[], root: string): Promise<UndoReport> {
  const { stored, map, turn, lastTurn, otherActions, passedOver } = target;
  const listed = (actions: readonly OtherAction[]): UndoReport["not_reverted"] =>
    actions.map(({ call: { name, summary } }) => ({ name, summary }));
  const ownActions = otherActions.filter((action) => action.turn >= turn && action.turn <= lastTurn);
  return {
    id: stored.id,
    turn,
    ...(map === undefined ? { prompt: promptOf(target, turn) } : { map }),
    changed_at: new Date(lastChangeIn(target)).toISOString(),
    outcome: "dry_run",
    files: filesIn(plans, root),
    not_reverted: [...(await changesByHooks(target, root)), ...listed(ownActions)],
    ...(passedOver.length > 0 && { passes_over: passedOver.map((it) => ({ ...it, actions: listed(it.actions) })) }),
  };
}
