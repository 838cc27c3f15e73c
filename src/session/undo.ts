import { rm, rmdir, utimes } from "node:fs/promises";
import { messageOf } from "../contract/errors.ts";
import { kindOf } from "../contract/footprint.ts";
import type { UndoneFile, UndoReport } from "../contract/reports.ts";
import { keepStart } from "../contract/shorten.ts";
import { userMessage } from "../loop/messages.ts";
import { isOwnNote, undoneNote } from "../loop/notes.ts";
import { digestOf } from "../workspace/digest.ts";
import { displayPath } from "../workspace/identity.ts";
import { withLockedFile } from "../workspace/locked-file.ts";
import { recordedCalls } from "./calls.ts";
import { type ChangedTurn, latestChangedTurn } from "./changed-turn.ts";
import type { JournalEntry } from "./format.ts";
import { resumeSession, type Session } from "./session.ts";
import { promptIn } from "./trace.ts";
import { type FilePlan, planUndo, savedCopy } from "./undo-plan.ts";

export interface UndoOptions {
  /** The conversation that this process has open, if any. */
  readonly open?: Session;
  /** Only reports what would happen. */
  readonly dryRun?: boolean;
  /** Gives up on the files that are left, so that the next undo reaches an older turn. */
  readonly skip?: boolean;
  /** Reverts committed work without asking. */
  readonly yes?: boolean;
  /** Asks whether to revert committed work. Without it and without `yes`, the undo is refused. */
  readonly confirm?: (preview: UndoReport) => Promise<boolean>;
}

/**
 * Reverts the latest turn or `map` run in this workspace that changed files and has not been undone. It returns nothing
 * if there is none. A file that is left keeps its turn open, so that trying again never reverts an older turn.
 */
export async function undo(root: string, options: UndoOptions = {}): Promise<UndoReport | undefined> {
  const { open, dryRun, skip, yes, confirm } = options;
  const target = await latestChangedTurn(root);
  if (!target) return undefined;
  // Skipping is also the way to get past committed work without reverting it.
  const plans = (await planUndo(target)).map((plan) => (skip && !yes ? leaveIfCommitted(plan) : plan));
  const preview = reportOf(target, plans, "dry_run", root);
  if (dryRun) return preview;
  if (!yes && preview.files.some(({ committed }) => committed)) {
    if (!confirm) return { ...preview, outcome: "refused" };
    if (!(await confirm(preview))) return { ...preview, outcome: "declined" };
  }

  const { stored, turn } = target;
  const session = open?.id === stored.id ? open : resumeSession(stored, root, () => {});
  try {
    const report = reportOf(target, await carryOut(plans, target), "done", root);
    const paths = report.files.flatMap(({ path, status }) => (status === "left" ? [] : path));
    session.history.record({ type: "undo", turn, paths: skip ? report.files.map(({ path }) => path) : paths });
    // Otherwise the model would go on as if its edits were still there.
    if (paths.length > 0 && report.map === undefined && !session.history.awaitsServer) {
      session.history.add(userMessage(undoneNote(paths)));
    }
    return report;
  } finally {
    if (session !== open) {
      session.close();
      // An undo does not make this the conversation that --continue finds.
      await utimes(stored.journal, new Date(), stored.updated / 1000);
    }
  }
}

function leaveIfCommitted(plan: FilePlan): FilePlan {
  return plan.action === "revert" && plan.committed
    ? { paths: plan.paths, action: "leave", why: plan.committed }
    : plan;
}

/** Returns the plans as they turned out. */
async function carryOut(plans: readonly FilePlan[], target: ChangedTurn): Promise<FilePlan[]> {
  const outcomes: FilePlan[] = [];
  for (const plan of plans) {
    try {
      if (plan.action === "revert" && plan.from !== plan.to) await revert(plan, target);
      outcomes.push(plan);
    } catch (error) {
      outcomes.push({ paths: plan.paths, action: "leave", why: messageOf(error) });
    }
  }
  // The deepest go first. A folder that holds anything by now fails to be removed, and stays.
  const madeFolders = target.changes.flatMap(({ folders = [] }) => folders).sort((a, b) => b.length - a.length);
  for (const folder of madeFolders) await rmdir(folder).catch(() => {});
  return outcomes;
}

function revert({ paths, from, to }: Extract<FilePlan, { action: "revert" }>, target: ChangedTurn): Promise<void> {
  return withLockedFile(paths[0], { name: "it" }, async ({ bytes, replace, remove }) => {
    // The user may have taken a long time to answer.
    if ((bytes ? digestOf(bytes) : null) !== from) throw new Error("something else has changed it since");
    const original = await savedCopy(target, to);
    if (original) return replace(original);
    remove();
    for (const link of paths.slice(1)) await rm(link);
  });
}

function reportOf(
  { stored, header, entries, turn, at }: ChangedTurn,
  plans: readonly FilePlan[],
  outcome: UndoReport["outcome"],
  root: string,
): UndoReport {
  const files = plans.flatMap((plan) =>
    plan.paths.map((real): UndoneFile => {
      const path = displayPath(root, real);
      if (plan.action === "leave") return { path, status: "left", why: plan.why };
      const status = plan.to === null ? "removed" : "restored";
      return { path, status, ...(plan.committed && { committed: true, why: plan.committed }) };
    }),
  );
  return {
    id: stored.id,
    turn,
    ...(header?.map === undefined ? { prompt: promptOf(entries, turn) } : { map: header.map }),
    changed_at: new Date(at).toISOString(),
    outcome,
    files,
    not_reverted: otherActions(entries, turn),
  };
}

function promptOf(entries: readonly JournalEntry[], turn: number): string {
  const start = entries.filter(({ type }) => type === "turn")[turn - 1]?.n ?? 0;
  const prompts = entries.slice(start).flatMap((entry) => (entry.type === "message" ? promptIn(entry) : []));
  return keepStart(prompts.find((text) => text && !isOwnNote(text)) ?? "", 200);
}

function otherActions(entries: readonly JournalEntry[], turn: number): UndoReport["not_reverted"] {
  // A call that ran tasks is left out, because its tasks' actions are listed one by one.
  const ranTasks = new Set(entries.flatMap((entry) => (entry.type === "task" ? entry.task.call : [])));
  return recordedCalls(entries).flatMap(({ call: { id, name, summary, footprint, undoable }, ...recorded }) => {
    const acted = recorded.turn === turn && recorded.startedAt && footprint && kindOf(footprint) !== "observation";
    return acted && !ranTasks.has(id) && footprint.writes?.length !== 0 && !undoable ? { name, summary } : [];
  });
}
