import { readFile } from "node:fs/promises";
import { displayPath } from "../workspace/identity.ts";
import type { Header, JournalEntry } from "./format.ts";
import { followMove, type Listed, listStored, readStored } from "./store.ts";
import { withTaskCalls } from "./tasks.ts";

export type Change = Extract<JournalEntry, { type: "change" }>;

/** A saved turn whose changes to files have not all been undone. */
export interface ChangedTurn {
  readonly stored: Listed;
  readonly header?: Header;
  readonly entries: readonly JournalEntry[];
  /** Counted from 1. */
  readonly turn: number;
  /** Those that are still to be undone, in the order that they were made, and with the paths of today. */
  readonly changes: readonly Change[];
  /** The time of the last of them. */
  readonly at: number;
}

/** Looks through all the conversations and `map` runs of a workspace. */
export async function latestChangedTurn(root: string): Promise<ChangedTurn | undefined> {
  let latest: ChangedTurn | undefined;
  for (const stored of listStored(root)) {
    // File times are coarser than the journal's.
    if (latest && stored.updated < latest.at - 2000) break;
    if (!(await readFile(stored.journal)).includes('"type":"change"')) continue;
    const { header, entries: saved } = readStored(stored);
    const entries = withTaskCalls(saved);
    const turns = openChangesByTurn(entries, root, (path) => followMove(path, header, root));
    const [turn = 0, changes = []] = [...turns].findLast(([, open]) => open.length > 0) ?? [];
    const at = changes.at(-1)?.at ?? 0;
    if (at > (latest?.at ?? 0)) latest = { stored, header, entries, turn, changes, at };
  }
  return latest;
}

function openChangesByTurn(
  entries: readonly JournalEntry[],
  root: string,
  locate: (path: string) => string,
): Map<number, Change[]> {
  const turns = new Map<number, Change[]>();
  let turn = 0;
  for (const entry of entries) {
    const changes = turns.get(entry.type === "undo" ? entry.turn : turn) ?? [];
    if (entry.type === "turn") turn++;
    else if (entry.type === "change") {
      changes.push({ ...entry, path: locate(entry.path), folders: entry.folders?.map(locate) });
      turns.set(turn, changes);
    } else if (entry.type === "result" && entry.status === "failed") {
      // A change is recorded before it is made, and a call that then failed has left its file as it was.
      const index = changes.findLastIndex(({ id }) => id === entry.id);
      if (index >= 0) changes.splice(index, 1);
    } else if (entry.type === "undo") {
      const settled = new Set(entry.paths.map(locate));
      turns.set(
        entry.turn,
        changes.filter(({ path }) => !settled.has(displayPath(root, path))),
      );
    }
  }
  return turns;
}
