import { basename } from "node:path";
import {
  digestIn,
  isFolder,
  isSameState,
  type PathState,
  type RecordedChange,
  type Step,
} from "../contract/changes.ts";
import { groupBy } from "../contract/group-by.ts";
import { identify } from "../workspace/identity.ts";
import { reasonOf } from "../workspace/locked-file.ts";
import { CHANGED_SINCE, isOnTheWay, MISSING_COPY, stepBack } from "../workspace/revert.ts";
import { UndoFolder } from "../workspace/undo-folder.ts";
import { actionLabel, type OtherAction, ranAt, type UndoTarget } from "./changed-turn.ts";
import { CommitFinder } from "./committed.ts";

/** The changes to one file, link or folder, in the order in which they were made. */
type History = readonly [RecordedChange, ...RecordedChange[]];

/** What undoing a turn would do to one file, link or folder. */
export type FilePlan = {
  /** The real paths by which the turn changed the file. There are several only if they are hard links. */
  readonly paths: readonly [string, ...string[]];
  /** What was there before the turn, and what the turn left there. */
  readonly before: PathState;
  readonly after: PathState;
} & (
  | {
      readonly action: "revert";
      /** Absent if the path is as it was before the turn already. */
      readonly step?: Step;
      /** Only edits have changed it. It is reverted the way they were made, which keeps its other hard links. */
      readonly isEdit: boolean;
      /** Why reverting it needs the user's consent, if it does. */
      readonly committed?: string;
    }
  /** A path that is left keeps its turn open. One that is skipped does not, because no later undo could do better. */
  | { readonly action: "leave" | "skip"; readonly why: string }
);

/** Looks at each path that the turn changed, and changes nothing. */
export async function planUndo(target: UndoTarget): Promise<FilePlan[]> {
  const byCommands = new Set(target.changes.flatMap(({ path, byCommand }) => (byCommand ? path : [])));
  const byFile = groupBy(target.changes, ({ path }) =>
    byCommands.has(path) ? path : (identify("/", path).inode ?? path),
  );
  const commits = new CommitFinder(target.changes[0]?.at ?? target.at);
  const copies = new UndoFolder(target.stored.undoFolder);
  const plans: FilePlan[] = [];
  for (const [first, ...rest] of byFile.values()) {
    if (!first) continue;
    const history: History = [first, ...rest];
    const others = new Set(rest.flatMap(({ path }) => (path === first.path ? [] : path)));
    const file = { paths: [first.path, ...others] as const, before: originalOf(history), after: lastOf(history).after };
    try {
      const plan = await planFor(history, file.before, target, copies);
      const step = plan.action === "revert" ? plan.step : undefined;
      const committed = step && !isFolder(step.after) ? await commits.concernFor(file.paths, step) : undefined;
      plans.push({ ...file, ...plan, ...(committed && { committed }) });
    } catch (error) {
      plans.push({ ...file, action: "leave", why: reasonOf(error) });
    }
  }
  return plans.sort((a, b) => (a.paths[0] < b.paths[0] ? -1 : 1));
}

/** Throws the reason if the path has to be left. */
async function planFor(
  history: History,
  original: PathState,
  target: UndoTarget,
  copies: UndoFolder,
): Promise<{ action: "revert"; step?: Step; isEdit: boolean } | { action: "skip"; why: string }> {
  const [{ path }] = history;
  const { after } = lastOf(history);
  const isEdit = !isFolder(after) && history.every(({ byCommand }) => !byCommand);
  if (isEdit && identify("/", path).real !== path) throw new Error("it now leads to another file");
  const step = await stepBack(path, original, copies);
  const current = step.before;
  if (original?.kind === "tree") {
    if (!copies.has(original)) return { action: "skip", why: "its copy was not kept, so install or build it again" };
    if (current && !isSameState(current, after)) return { action: "skip", why: "it has been made again since" };
    return { action: "revert", step, isEdit };
  }
  if (isSameState(current, original)) {
    const mover =
      current === null && after && !isFolder(after) ? suspectFor(history, step, target.otherActions) : undefined;
    if (!mover) return { action: "revert", isEdit };
    return { action: "skip", why: `it is gone already. If ${actionLabel(mover)} moved it, it is still there` };
  }
  if (!isOnlyChangedBy(history, current)) throw new Error(whyUnexpected(history, step, target, copies));
  if (digestIn(original) && !(await copies.isIntact(original))) throw new Error(MISSING_COPY);
  return { action: "revert", step, isEdit };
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

function isOnlyChangedBy(history: History, current: PathState): boolean {
  let state = current;
  for (const change of history.toReversed()) {
    // A crash may have prevented a change, or have stopped an undo halfway.
    if (!isOnTheWay(state, change)) return false;
    state = change.before;
  }
  return true;
}

function whyUnexpected(history: History, step: Step, target: UndoTarget, copies: UndoFolder): string {
  const copy = copies.copyOf(history[0].before);
  // A crash while a file is written in place can leave it half written.
  if (!lastOf(history).isCertain && copy)
    return `the agent stopped while writing it, or ${CHANGED_SINCE}. Its earlier contents are in ${copy}`;
  const suspect = suspectFor(history, step, [...target.otherActions, ...target.hookRuns.toReversed()]);
  if (!suspect) return CHANGED_SINCE;
  return `${actionLabel(suspect)} may have changed it, and that cannot be reverted${copy ? `. Its earlier contents are in ${copy}` : ""}`;
}

/** The action that most likely changed the path without a record: one that ran at the right time, or that names it. */
function suspectFor(history: History, { path, found }: Step, actions: readonly OtherAction[]): OtherAction | undefined {
  const later = actions.filter(({ endedAt = Infinity }) => endedAt > history[0].at);

  const changedAt = isBroken(history) ? undefined : found?.ctimeMs;
  const ranThen = later.filter((action) => changedAt === undefined || ranAt(action, changedAt));
  const names = ({ call }: OtherAction): boolean => call.summary.split(/[\s/'"]/).includes(basename(path));
  return ranThen.find(names) ?? ranThen[0];
}

/** Whether something else changed the path between two of the recorded changes. */
const isBroken = (history: History): boolean =>
  history.some(({ before }, index) => index > 0 && !isSameState(before, history[index - 1]?.after ?? null));
