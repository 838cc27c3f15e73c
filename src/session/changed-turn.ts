// Reads the record of changes from saved journals.

import { type CallInfo, toolLabel } from "../contract/call.ts";
import { ChangeLog, type ReadableChange, type RecordedChange, worthNaming } from "../contract/changes.ts";
import { kindOf } from "../contract/footprint.ts";
import { keepStart } from "../contract/text.ts";
import { isOwnNote } from "../loop/notes.ts";
import { linesOf } from "../workspace/file-chunks.ts";
import { displayPath } from "../workspace/identity.ts";
import { readable } from "../workspace/undo-folder.ts";
import { recordedCalls } from "./calls.ts";
import type { Header, JournalEntry } from "./format.ts";
import { followMove, listStored, readStored, type StoredSession } from "./store.ts";
import { withTaskCalls } from "./tasks.ts";
import { promptIn } from "./trace.ts";

/** A call that ran and may have changed something that the record does not show, such as a `write` command. */
export interface OtherAction {
  readonly turn: number;
  readonly call: CallInfo;
  readonly startedAt: number;
  /** Undefined if the agent stopped first. */
  readonly endedAt: number | undefined;
}

/** What a saved conversation or `map` run has done to its workspace. */
export interface SavedChanges {
  readonly stored: StoredSession;
  readonly header?: Header;
  readonly entries: readonly JournalEntry[];
  /** Those of its tasks too, and none that were undone. They are in the order made, and have the paths of today. */
  readonly changes: readonly (RecordedChange & ReadableChange)[];
  readonly otherActions: readonly OtherAction[];
  /** Most hooks change nothing, so they are named only for a file that changed while they ran. */
  readonly hookRuns: readonly OtherAction[];
}

/** The turns of one conversation that an undo is to revert. `changes` has only theirs. */
export interface UndoTarget extends SavedChanges {
  /** The first and the last of the turns, counted from 1. */
  readonly turn: number;
  readonly lastTurn: number;
  /** The time of their last change. */
  readonly at: number;
  /** The later turns, of any conversation, that have only actions that cannot be reverted. */
  readonly passedOver: readonly PassedTurn[];
}

export interface PassedTurn {
  readonly id: string;
  readonly turn: number;
  readonly prompt: string;
  readonly actions: readonly OtherAction[];
}

export function savedChanges(stored: StoredSession, root: string): SavedChanges {
  const { header, entries } = readStored(stored, { keepsText: false });
  const log = new ChangeLog(root, (path) => followMove(path, header, root));
  for (const entry of entries) log.take(entry);
  const changes = log.changes.map((change) => readable(change, stored.undoFolder));
  return { stored, header, entries, changes, otherActions: otherActionsIn(entries), hookRuns: hookRunsIn(entries) };
}

/** The paths of those changes, from the workspace. */
export function changedPaths(stored: StoredSession, root: string): string[] {
  return [...new Set(worthNaming(savedChanges(stored, root).changes).map(({ path }) => displayPath(root, path)))];
}

/** The latest turn with changes that are not undone: of the conversation `only`, or else of the whole workspace. */
export function latestChangedTurn(root: string, only?: StoredSession): UndoTarget | undefined {
  const lastChangeIn = (saved: SavedChanges | undefined): number => saved?.changes.at(-1)?.at ?? 0;
  let latest: SavedChanges | undefined;
  const later: PassedTurn[] = [];
  const acknowledged = new Set<string>();
  for (const stored of only ? [{ ...only, updated: Infinity }] : listStored(root)) {
    // File times are coarser than the journal's.
    if (stored.updated < lastChangeIn(latest) - 2000) break;
    const saved = changesUnlessIrrelevant(stored, root);
    if (!saved) continue;
    if (lastChangeIn(saved) > lastChangeIn(latest)) latest = saved;
    later.push(...turnsWithOtherActions(saved));
    for (const entry of saved.entries) {
      if (entry.type !== "undo") continue;
      for (const name of [turnName({ id: stored.id, turn: entry.turn }), ...(entry.passed ?? [])])
        acknowledged.add(name);
    }
  }
  const last = latest?.changes.at(-1);
  if (!latest || !last) return undefined;
  const { turn, at } = last;
  // An earlier undo has told the user of the turns that it reverted or passed over.
  acknowledged.add(turnName({ id: latest.stored.id, turn }));
  const passedOver = later.filter((it) => !acknowledged.has(turnName(it)) && (it.actions.at(-1)?.startedAt ?? 0) > at);
  const changes = latest.changes.filter((change) => change.turn === turn);
  return { ...latest, changes, turn, lastTurn: turn, at, passedOver };
}

/** A damaged journal stops an undo only if it has changes, since those may be the latest. */
function changesUnlessIrrelevant(stored: StoredSession, root: string): SavedChanges | undefined {
  try {
    return savedChanges(stored, root);
  } catch (error) {
    for (const line of linesOf(stored.journal)) if (line.includes('"type":"change')) throw error;
    return undefined;
  }
}

/** All the turns of a conversation from `turn` on, if they have any changes that are not undone. */
export function changedTurnsFrom(turn: number, stored: StoredSession, root: string): UndoTarget | undefined {
  const saved = savedChanges(stored, root);
  const changes = saved.changes.filter((change) => change.turn >= turn);
  const last = changes.at(-1);
  return last && { ...saved, changes, turn, lastTurn: Infinity, at: last.at, passedOver: [] };
}

/** How an `undo` record names a turn that it passed over. */
export const turnName = ({ id, turn }: Pick<PassedTurn, "id" | "turn">): string => `${id}/${turn}`;

export const actionLabel = ({ call }: OtherAction): string =>
  `${toolLabel(call)} ${keepStart(call.summary, 200)}`.trim();

export function promptOf({ header, entries }: SavedChanges, turn: number): string {
  if (header?.map !== undefined) return `map --out ${header.map}`;
  const start = entries.filter(({ type }) => type === "turn")[turn - 1]?.n ?? 0;
  for (const entry of entries) {
    const text = entry.n > start && entry.type === "message" ? promptIn(entry) : "";
    if (text && !isOwnNote(text)) return keepStart(text, 200);
  }
  return "";
}

function turnsWithOtherActions(saved: SavedChanges): PassedTurn[] {
  return [...new Set(saved.otherActions.map(({ turn }) => turn))].map((turn) => ({
    id: saved.stored.id,
    turn,
    prompt: promptOf(saved, turn),
    actions: saved.otherActions.filter((action) => action.turn === turn),
  }));
}

/** The clock of a file system may lag this far behind the journal's. */
const FILE_CLOCK_LAG_MS = 10;

/** Whether the action was running at one of a file's times. */
export const ranAt = ({ startedAt, endedAt = Infinity }: OtherAction, fileTime: number): boolean =>
  startedAt - FILE_CLOCK_LAG_MS <= fileTime && fileTime <= endedAt + FILE_CLOCK_LAG_MS;

function hookRunsIn(entries: readonly JournalEntry[]): OtherAction[] {
  let turn = 0;
  return entries.flatMap((entry) => {
    if (entry.type === "turn") turn++;
    const record = entry.type === "task_record" ? entry.record : entry;
    if (record.type !== "hook") return [];
    const call = { id: "", name: "hook", input: null, summary: record.command };
    return { turn, call, startedAt: entry.at - record.ms, endedAt: entry.at };
  });
}

function otherActionsIn(entries: readonly JournalEntry[]): OtherAction[] {
  const calls = recordedCalls(withTaskCalls(entries));
  // A call that ran tasks or other calls is left out, because their actions are listed one by one.
  const ranTasks = new Set(entries.flatMap((entry) => (entry.type === "task" ? entry.task.call : [])));
  return calls.flatMap(({ call, turn, startedAt, end, children }) => {
    const { id, footprint, undoable } = call;
    const mayChange = footprint && kindOf(footprint) !== "observation" && footprint.writes?.length !== 0;
    const isOther = mayChange && !undoable && !ranTasks.has(id) && children.length === 0;
    return isOther && startedAt ? { turn, call, startedAt, endedAt: end?.at } : [];
  });
}
