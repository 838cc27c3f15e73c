import { existsSync } from "node:fs";
import type { ChangeReport } from "../contract/changes.ts";
import { UsageError } from "../contract/errors.ts";
import { encodingIn, fileDiffs, type NetChange, netChanges } from "../workspace/file-diffs.ts";
import { recordedCalls } from "./calls.ts";
import { actionLabel, savedChanges } from "./changed-turn.ts";
import type { StoredSession } from "./store.ts";
import { withTaskCalls } from "./tasks.ts";

/** `/diff` keeps all its diffs in memory, so it only names the files that come after these. */
const SCREEN_LIMIT = { files: 5000, bytes: 2 ** 26 };
const MAX_NAMED_ACTIONS = 3;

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

/** The net change of a saved conversation, or of one of its turns. */
export async function recordedChanges(stored: StoredSession, root: string, turn?: number): Promise<RecordedChanges> {
  // A conversation has no journal until its first turn.
  const saved = existsSync(stored.journal)
    ? savedChanges(stored, root)
    : { entries: [], changes: [], otherActions: [] };
  const turnCount = saved.entries.filter(({ type }) => type === "turn").length;
  if (turn !== undefined && (turn < 1 || turn > turnCount))
    throw new UsageError(`There is no turn ${turn}: the conversation has had ${turnCount} so far.`);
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
