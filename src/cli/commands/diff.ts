import { existsSync } from "node:fs";
import type { ChangeReport } from "../../contract/changes.ts";
import { UsageError } from "../../contract/errors.ts";
import { recordedCalls } from "../../session/calls.ts";
import { actionLabel, savedChanges } from "../../session/changed-turn.ts";
import { findStored, latestStored, readStored, type StoredSession } from "../../session/store.ts";
import { withTaskCalls } from "../../session/tasks.ts";
import { formatCount } from "../../terminal/text/format.ts";
import { visible } from "../../terminal/text/visible.ts";
import { encodingIn, fileDiffs, type NetChange, netChanges } from "../../workspace/file-diffs.ts";
import { gitPatch } from "../../workspace/git-patch.ts";
import { displayPath, isWithin } from "../../workspace/identity.ts";
import { projectRoot } from "../../workspace/project.ts";
import { rootOf } from "../../workspace/root.ts";
import { complain, EXIT } from "../support/exit.ts";
import type { DiffFlags } from "../support/flags.ts";
import { printWarning } from "../support/notices.ts";

/** `/diff` keeps all its diffs in memory, so it only names the files that come after these. */
const SCREEN_LIMIT = { files: 5000, bytes: 2 ** 26 };
const MAX_NAMED_ACTIONS = 3;

/** Prints a conversation's net change as a patch. Whatever is not part of the patch goes to stderr. */
export async function diff(id: string | undefined, flags: DiffFlags): Promise<void> {
  const here = rootOf(flags.cwd);
  const stored = id === undefined ? latestStored(here) : findStored(id);
  const own = id === undefined ? here : readStored(stored).header?.root;
  // A workspace that is gone is taken to have moved here.
  const root = own && existsSync(own) ? own : here;
  const { changes, remarks } = await recordedChanges(stored, root, flags.turn);
  // In a folder below the top of a repository, git takes a patch's paths from the top, and skips others in silence.
  const top = projectRoot(root);
  for (const change of changes) {
    const path = displayPath(root, change.path);
    const isInside = [change.path, change.from ?? change.path].every((it) => isWithin(top, it));
    const patch = isInside ? await gitPatch(change, top) : undefined;
    const why = isInside ? "no copy of one of its versions is kept" : "it is outside the project";
    if (!patch) complain(`The patch leaves out ${path}, because ${why}.`, EXIT.failure);
    else if (process.stdout.isTTY) process.stdout.write(visible(patch.toString()));
    else await new Promise((resolve) => process.stdout.write(patch, resolve));
    if (change.isMixed) printWarning(`The patch of ${path} includes changes by someone else.`);
  }
  for (const remark of remarks) printWarning(remark);
}

/** What `/diff` shows. */
export async function changeReport(stored: StoredSession, root: string, turn?: number): Promise<ChangeReport> {
  const { changes, remarks, encodings, turns } = await recordedChanges(stored, root, turn);
  const files = await fileDiffs(changes, { root, limit: SCREEN_LIMIT, encodings });
  return {
    title: turn === undefined ? "Changes in this conversation" : `Changes in turn ${turn}`,
    files,
    remarks: [
      ...remarks,
      ...(files.some(({ isSkipped }) => isSkipped)
        ? ["Some files are only named. `parallel-agent diff` has all."]
        : []),
      ...(turn === undefined && turns.length > 1 ? [`/diff N shows one of these turns: ${turns.join(", ")}.`] : []),
    ],
  };
}

interface RecordedChanges {
  readonly changes: readonly NetChange[];
  readonly remarks: readonly string[];
  /** The encodings that the edits named, by path. */
  readonly encodings: ReadonlyMap<string, string>;
  /** All the turns that have changes. */
  readonly turns: readonly number[];
}

async function recordedChanges(stored: StoredSession, root: string, turn?: number): Promise<RecordedChanges> {
  // A conversation has no journal until its first turn.
  const saved = existsSync(stored.journal)
    ? savedChanges(stored, root)
    : { entries: [], changes: [], otherActions: [] };
  const turnCount = saved.entries.filter(({ type }) => type === "turn").length;
  if (turn !== undefined && (turn < 1 || turn > turnCount))
    throw new UsageError(`There is no turn ${turn}: the conversation has had ${formatCount(turnCount, "turn")}.`);
  const isWanted = (item: { turn: number }): boolean => turn === undefined || item.turn === turn;
  const steps = saved.changes.filter(isWanted);
  const changes = await netChanges(steps);

  const calls = new Map(recordedCalls(withTaskCalls(saved.entries)).map(({ call }) => [call.id, call]));
  const encodings = new Map<string, string>();
  for (const { path, call } of steps) {
    const encoding = encodingIn(calls.get(call));
    if (encoding) encodings.set(path, encoding);
  }

  const turns = [...new Set(saved.changes.map((change) => change.turn))];
  const others = turn !== undefined && turns.length > 0 ? ` These turns have: ${turns.join(", ")}.` : "";
  const actions = saved.otherActions.filter(isWanted);
  const named = actions.slice(0, MAX_NAMED_ACTIONS).map(actionLabel).join("; ");
  const more = actions.length > MAX_NAMED_ACTIONS ? `; and ${actions.length - MAX_NAMED_ACTIONS} more` : "";
  const remarks = [
    changes.length === 0 &&
      `${turn === undefined ? "The conversation" : `Turn ${turn}`} has no changes to show.${others}`,
    actions.length > 0 && `Not recorded is whatever these changed: ${named}${more}`,
    steps.some(({ isCertain }) => !isCertain) && "The agent stopped during a change, which may not have been made.",
  ];
  return { changes, remarks: remarks.filter((remark) => remark !== false), encodings, turns };
}
