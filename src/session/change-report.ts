import { existsSync } from "node:fs";
import { type ChangeReport, changesIn } from "../contract/changes.ts";
import { UsageError } from "../contract/errors.ts";
import { keepFirst } from "../contract/text.ts";
import { encodingIn, fileDiffs, type NetChange, netChanges } from "../workspace/file-diffs.ts";
import { JournalReader } from "./format.ts";
import { savedChanges } from "./saved-changes.ts";
import { followMove, type StoredSession } from "./store.ts";
import { callLabel } from "./timeline.ts";

/** `/diff` keeps all its diffs in memory, so it only names the files that come after these. */
const SCREEN_LIMIT = { files: 5000, bytes: 2 ** 26 };
const MAX_NAMED_ACTIONS = 3;

/** What `/diff` shows. */
export async function changeReport(stored: StoredSession, root: string, turn?: number): Promise<ChangeReport> {
  const { changes, remarks, turns } = await recordedChanges(stored, root, turn);
  const encodings = changes.length > 0 ? encodingsIn(stored, root) : undefined;
  const files = await fileDiffs(changes, { root, limit: SCREEN_LIMIT, encodings });
  if (files.some(({ isSkipped }) => isSkipped))
    remarks.push("Some files are only named. `parallel-agent diff` has all.");
  if (turn === undefined && turns.length > 1) remarks.push(`/diff N shows one of these turns: ${turns.join(", ")}.`);
  return { title: turn === undefined ? "Changes in this conversation" : `Changes in turn ${turn}`, files, remarks };
}

interface RecordedChanges {
  readonly changes: readonly NetChange[];
  readonly remarks: string[];
  /** All the turns that have changes. */
  readonly turns: readonly number[];
}

/** The net change of a saved conversation, or of one of its turns. */
export async function recordedChanges(stored: StoredSession, root: string, turn?: number): Promise<RecordedChanges> {
  // A conversation has no journal until its first turn.
  const saved = existsSync(stored.journal)
    ? savedChanges(stored, root)
    : { timeline: { turns: [] }, changes: [], otherActions: [] };
  const turnCount = saved.timeline.turns.length;
  if (turn !== undefined && (turn < 1 || turn > turnCount))
    throw new UsageError(`There is no turn ${turn}: the conversation has had ${turnCount} so far.`);
  const isWanted = (item: { turn: number }): boolean => turn === undefined || item.turn === turn;
  const steps = saved.changes.filter(isWanted);
  const changes = await netChanges(steps);

  const turns = [...new Set(saved.changes.map((change) => change.turn))];
  const others = turn !== undefined && turns.length > 0 ? ` These turns have: ${turns.join(", ")}.` : "";
  const actions = saved.otherActions.filter(isWanted);
  const named = keepFirst(
    actions.map(({ call }) => callLabel(call)),
    MAX_NAMED_ACTIONS,
  ).join("; ");
  const remarks = [
    changes.length === 0 &&
      `${turn === undefined ? "The conversation" : `Turn ${turn}`} has no changes to show.${others}`,
    actions.length > 0 && `Changes by these calls are not recorded: ${named}`,
    steps.some(({ isCertain }) => !isCertain) && "The agent stopped during a change, which may not have been made.",
  ];
  return { changes, remarks: remarks.filter((remark) => remark !== false), turns };
}

/** The encodings that the conversation's edits have named, by path. */
function encodingsIn({ journal }: StoredSession, root: string): Map<string, string> {
  const [byCall, byPath] = [new Map<string, string | undefined>(), new Map<string, string>()];
  const reader = new JournalReader(journal);
  for (const entry of reader) {
    const record = entry.type === "task_record" ? entry.record : entry;
    if (record.type === "call") byCall.set(record.call.id, encodingIn(record.call));
    const encoding = "id" in record && byCall.get(record.id);
    if (encoding) for (const { path } of changesIn(record)) byPath.set(followMove(path, reader.header, root), encoding);
  }
  return byPath;
}
