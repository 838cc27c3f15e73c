import { basename } from "node:path";
import {
  digestIn,
  isFolder,
  isSameState,
  type PathState,
  type RecordedChange,
  type Step,
} from "../contract/changes.ts";
import { groupBy } from "../contract/collections.ts";
import { reasonOf } from "../contract/errors.ts";
import type { UndoneFile } from "../contract/reports.ts";
import { identify } from "../workspace/identity.ts";
import { CHANGED_SINCE, isOnTheWay, MISSING_COPY, stepBack } from "../workspace/transition.ts";
import { UndoFolder } from "../workspace/undo-folder.ts";
import { commitFinder } from "./committed.ts";
import { type OtherAction, ranAt, type UndoTarget } from "./saved-changes.ts";
import { callLabel } from "./timeline.ts";

/** The changes to one file, link or folder, in the order in which they were made. */
type History = readonly [RecordedChange, ...RecordedChange[]];

/** What undoing a turn would do to one file, link or folder. */
export interface FilePlan {
  /** The real paths by which the turn changed the file. There are several only if they are hard links. */
  readonly paths: readonly [string, ...string[]];
  /** What was there before the turn, and what the turn left there. */
  readonly before: PathState;
  readonly after: PathState;
  /** Only edits have changed it. It is reverted the way they were made, which keeps its other hard links. */
  readonly isEdit: boolean;
  /** A path is skipped, and not left, if no later undo could do better. */
  outcome: Omit<UndoneFile, "path">;
  /** Absent if the path is left or skipped, or is as it was before the turn already. */
  step?: Step;
}

export function giveUp(plan: FilePlan, status: "left" | "skipped", why: string): void {
  plan.outcome = { status, why };
  plan.step = undefined;
}

/** Looks at each path that the turn changed, and changes nothing. */
export async function planUndo(target: UndoTarget): Promise<FilePlan[]> {
  const byCommands = new Set(target.changes.flatMap(({ path, byCommand }) => (byCommand ? path : [])));
  const byFile = groupBy(target.changes, ({ path }) =>
    byCommands.has(path) ? path : (identify("/", path).inode ?? path),
  );
  const whyCommitted = commitFinder(target.changes[0]?.at ?? 0);
  const plans: FilePlan[] = [];
  for (const [first, ...rest] of byFile.values()) {
    if (!first) continue;
    const history: History = [first, ...rest];
    const others = new Set(rest.flatMap(({ path }) => (path === first.path ? [] : path)));
    const [before, { after }] = [originalOf(history), lastOf(history)];
    const isEdit = !isFolder(after) && history.every(({ byCommand }) => !byCommand);
    const status = before === null ? "removed" : "restored";
    const plan: FilePlan = { paths: [first.path, ...others], before, after, isEdit, outcome: { status } };
    await chooseStep(plan, history, target).catch((error) => giveUp(plan, "left", reasonOf(error)));
    const why = plan.step && !isFolder(before) && (await whyCommitted(plan.paths, plan.step));
    if (why) plan.outcome = { status, committed: true, why };
    plans.push(plan);
  }
  return plans.sort((a, b) => (a.paths[0] < b.paths[0] ? -1 : 1));
}

/** Throws the reason if the path has to be left. */
async function chooseStep(plan: FilePlan, history: History, target: UndoTarget): Promise<void> {
  const { before: original, after, isEdit } = plan;
  const [path] = plan.paths;
  if (isEdit && identify("/", path).real !== path) throw new Error("it now leads to another file");
  const copies = new UndoFolder(target.stored.undoFolder);
  const step = await stepBack(path, original, copies);
  const current = step.before;
  if (original?.kind === "tree") {
    if (!copies.has(original)) return giveUp(plan, "skipped", "its copy was not kept, so install or build it again");
    if (current && !isSameState(current, after)) return giveUp(plan, "skipped", "it has been made again since");
  } else if (isSameState(current, original)) {
    const mover = !current && after && !isFolder(after) && suspectFor(history, step, target.otherActions);
    if (mover) giveUp(plan, "skipped", `it is gone already. If ${mover} moved it, it is still there`);
    return;
  } else if (!isOnlyChangedBy(history, current)) throw new Error(whyUnexpected(history, step, target, copies));
  if (digestIn(original) && !(await copies.isIntact(original))) throw new Error(MISSING_COPY);
  plan.step = step;
}

const lastOf = (history: History): RecordedChange => history.at(-1) ?? history[0];

/** What was at the path before the first change. */
function originalOf(history: History): PathState {
  const states = history.map(({ before }) => before);
  const [{ before: first }] = history;
  if (first?.kind !== "file" && first?.kind !== "folder") return first;
  const tree = first.kind === "folder" ? states.find((state) => state?.kind === "tree") : undefined;
  // An edit records no mode, and only a removal records attributes, so those may come from later changes.
  const alike = states.filter((state): state is typeof first => state?.kind === first.kind);
  const [mode] = alike.flatMap((state) => state.mode ?? []);
  const [attributes] = alike.flatMap((state) => state.attributes ?? []);
  return tree ?? { ...first, mode, attributes };
}

/** A crash may have prevented a change, or have stopped an undo halfway, so any state on a change's way will do. */
const isOnlyChangedBy = (history: History, current: PathState): boolean =>
  history.every((change, index) => {
    const next = history[index + 1];
    return isOnTheWay(next ? next.before : current, change);
  });

function whyUnexpected(history: History, step: Step, target: UndoTarget, copies: UndoFolder): string {
  const copy = copies.copyOf(history[0].before);
  const whereCopyIs = copy ? `. Its earlier contents are in ${copy}` : "";
  // A crash while a file is written in place can leave it half written.
  if (!lastOf(history).isCertain && copy)
    return `the agent stopped while writing it, or ${CHANGED_SINCE}${whereCopyIs}`;
  const suspect = suspectFor(history, step, [...target.otherActions, ...target.hookRuns.toReversed()]);
  return suspect ? `${suspect} may have changed it, and that cannot be reverted${whereCopyIs}` : CHANGED_SINCE;
}

/** Names the action that most likely changed the path without a record: one that ran at the right time, or names it. */
function suspectFor(history: History, { path, found }: Step, actions: readonly OtherAction[]): string | undefined {
  const later = actions.filter(({ endedAt = Infinity }) => endedAt > history[0].at);
  const changedAt = isBroken(history) ? undefined : found?.ctimeMs;
  const ranThen = later.filter((action) => changedAt === undefined || ranAt(action, changedAt));
  const suspect = ranThen.find(({ call }) => call.summary.split(/[\s/'"]/).includes(basename(path))) ?? ranThen[0];
  return suspect && callLabel(suspect.call);
}

/** Whether something else changed the path between two of the recorded changes. */
const isBroken = (history: History): boolean =>
  history.some(({ before }, index) => index > 0 && !isSameState(before, history[index - 1]?.after ?? null));
