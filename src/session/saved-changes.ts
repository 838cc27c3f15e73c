// Reads the record of changes from saved journals.

import type { CallInfo } from "../contract/call.ts";
import { ChangeLog, changesIn, type ReadableChange, type RecordedChange, worthNaming } from "../contract/changes.ts";
import { groupBy } from "../contract/collections.ts";
import { keepStart } from "../contract/text.ts";
import { linesOf } from "../workspace/file-chunks.ts";
import { displayPath } from "../workspace/identity.ts";
import { readable } from "../workspace/undo-folder.ts";
import { JournalReader } from "./format.ts";
import { followMove, listStored, type StoredSession } from "./store.ts";
import { isIrreversible, Timeline } from "./timeline.ts";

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
  /** The name of the output, for a run of `map`. */
  readonly map: string | undefined;
  readonly timeline: Timeline;
  /** Those of its tasks too, and none that were undone. They are in the order made, and have the paths of today. */
  readonly changes: readonly (RecordedChange & ReadableChange)[];
  /** The paths that it has ever set out to delete. */
  readonly deleted: readonly string[];
  readonly otherActions: readonly OtherAction[];
  /** Most hooks change nothing, so they are named only for a file that changed while they ran. */
  readonly hookRuns: readonly OtherAction[];
}

/** The turns of one conversation that an undo is to revert. `changes` has only theirs. */
export interface UndoTarget extends SavedChanges {
  /** The first and the last of the turns, counted from 1. */
  readonly turn: number;
  readonly lastTurn: number;
  /** The later turns, of any conversation, that have only actions that cannot be reverted. */
  readonly passedOver: readonly PassedTurn[];
}

interface PassedTurn {
  readonly id: string;
  readonly turn: number;
  readonly prompt: string;
  readonly actions: readonly OtherAction[];
}

export function savedChanges(stored: StoredSession, root: string): SavedChanges {
  const reader = new JournalReader(stored.journal);
  const timeline = new Timeline();
  const log = new ChangeLog(root, (path) => followMove(path, reader.header, root));
  const deleted: string[] = [];
  for (const entry of reader) {
    timeline.take(entry);
    log.take(entry);
    for (const { path, after } of changesIn(entry)) if (after === null) deleted.push(path);
  }
  const changes = log.changes.map((change) => readable(change, stored.undoFolder));
  const hookRuns = timeline.hooks.map(({ turn, command, ms, at }) => {
    const call = { id: "", name: "hook", input: null, summary: command };
    return { turn, call, startedAt: at - ms, endedAt: at };
  });
  const calls = timeline.callsWithTasks().sort((a, b) => a.at - b.at);
  const otherActions = calls.flatMap(({ call, turn, startedAt, endedAt, children }) => {
    // A call that ran other calls is left out, because their actions are listed one by one.
    const isOther = isIrreversible(call) && call.footprint?.writes?.length !== 0 && children.length === 0;
    return isOther && startedAt ? { turn, call, startedAt, endedAt } : [];
  });
  return { stored, map: reader.header?.map, timeline, changes, deleted, otherActions, hookRuns };
}

/** The paths of those changes, from the workspace. */
export function changedPaths(stored: StoredSession, root: string): string[] {
  return [...new Set(worthNaming(savedChanges(stored, root).changes).map(({ path }) => displayPath(root, path)))];
}

export const lastChangeIn = (saved: SavedChanges | undefined): number => saved?.changes.at(-1)?.at ?? 0;

/** The latest turn with changes that are not undone: of the conversation `only`, or else of the whole workspace. */
export function latestChangedTurn(root: string, only?: StoredSession): UndoTarget | undefined {
  let latest: SavedChanges | undefined;
  const candidates: PassedTurn[] = [];
  // An earlier undo has told the user of the turns that it reverted or passed over.
  const acknowledged = new Set<string>();
  for (const stored of only ? [{ ...only, updated: Infinity }] : listStored(root)) {
    // File times are coarser than the journal's.
    if (stored.updated < lastChangeIn(latest) - 2000) break;
    const saved = changesUnlessIrrelevant(stored, root);
    if (!saved) continue;
    if (lastChangeIn(saved) > lastChangeIn(latest)) latest = saved;
    for (const [turn, actions] of groupBy(saved.otherActions, (action) => action.turn))
      candidates.push({ id: stored.id, turn, prompt: promptOf(saved, turn), actions });
    for (const { turn, passed = [] } of saved.timeline.undos)
      for (const name of [turnName({ id: stored.id, turn }), ...passed]) acknowledged.add(name);
  }
  const last = latest?.changes.at(-1);
  if (!latest || !last) return undefined;
  const { turn, at } = last;
  acknowledged.add(turnName({ id: latest.stored.id, turn }));
  const later = candidates.filter(({ actions }) => (actions.at(-1)?.startedAt ?? 0) > at);
  const changes = latest.changes.filter((change) => change.turn === turn);
  return {
    ...latest,
    changes,
    turn,
    lastTurn: turn,
    passedOver: later.filter((it) => !acknowledged.has(turnName(it))),
  };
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
  return changes.length > 0 ? { ...saved, changes, turn, lastTurn: Infinity, passedOver: [] } : undefined;
}

/** How an `undo` record names a turn that it passed over. */
export const turnName = ({ id, turn }: Pick<PassedTurn, "id" | "turn">): string => `${id}/${turn}`;

export function promptOf({ map, timeline }: SavedChanges, turn: number): string {
  if (map !== undefined) return `map --out ${map}`;
  return keepStart(timeline.turns.find((it) => it.turn >= turn && it.prompt)?.prompt?.text ?? "", 200);
}

/** The clock of a file system may lag this far behind the journal's. */
const FILE_CLOCK_LAG_MS = 10;

/** Whether the action was running at one of a file's times. */
export const ranAt = ({ startedAt, endedAt = Infinity }: OtherAction, fileTime: number): boolean =>
  startedAt - FILE_CLOCK_LAG_MS <= fileTime && fileTime <= endedAt + FILE_CLOCK_LAG_MS;
