import { readFile, rm, utimes } from "node:fs/promises";
import { join } from "node:path";
import { messageOf } from "../contract/errors.ts";
import { kindOf } from "../contract/footprint.ts";
import type { UndoReport } from "../contract/reports.ts";
import { userMessage } from "../loop/messages.ts";
import { undoneNote } from "../loop/notes.ts";
import { digestOf } from "../workspace/digest.ts";
import { readWhole, writeWhole } from "../workspace/files.ts";
import { displayPath, identify } from "../workspace/identity.ts";
import { recordedCalls } from "./calls.ts";
import type { Entry } from "./format.ts";
import { resumeSession, type Session } from "./session.ts";
import { type Listed, listStored, readStored, type Stored } from "./store.ts";

type Change = Extract<Entry, { type: "change" }>;

interface ChangedTurn {
  readonly stored: Listed;
  readonly entries: readonly Entry[];
  readonly turn: number;
  readonly changes: readonly Change[];
  readonly at: number;
}

/**
 * Reverts the latest turn in this workspace that changed files and has not been undone. Nothing, if there is none.
 * A file that is left keeps its turn open, so that trying again never reverts an older one. `skip` closes it.
 */
export async function undo(
  root: string,
  { open, skip }: { open?: Session; skip?: boolean } = {},
): Promise<UndoReport | undefined> {
  const target = await latestChangedTurn(root);
  if (!target) return undefined;
  const { stored, entries, turn, changes } = target;
  const session = open?.id === stored.id ? open : resumeSession(stored, root, () => {});
  try {
    const byPath = new Map<string, Change[]>();
    for (const change of changes.toReversed()) byPath.set(change.path, [...(byPath.get(change.path) ?? []), change]);
    const files: UndoReport["files"][number][] = [];
    for (const [path, latestFirst] of byPath) {
      const outcome = await revert(path, latestFirst, stored).catch((error) => ({
        status: "left" as const,
        why: messageOf(error),
      }));
      files.unshift({ path: displayPath(root, path), ...outcome });
    }
    const paths = files.flatMap(({ path, status }) => (status === "left" ? [] : path));
    session.history.record({ type: "undo", turn, paths: skip ? files.map(({ path }) => path) : paths });
    // Otherwise the model would go on as if its edits were still there.
    if (paths.length > 0 && !session.history.awaitsServer) {
      session.history.add(userMessage(undoneNote(paths)));
    }
    return { id: stored.id, turn, files, not_reverted: otherActions(entries, turn) };
  } finally {
    if (session !== open) {
      session.close();
      // An undo does not make this the conversation that --continue finds.
      await utimes(stored.journal, new Date(), stored.updated / 1000);
    }
  }
}

async function latestChangedTurn(root: string): Promise<ChangedTurn | undefined> {
  let latest: ChangedTurn | undefined;
  for (const stored of listStored(root)) {
    // File times are coarser than the journal's.
    if (latest && stored.updated < latest.at - 2000) break;
    if (!(await readFile(stored.journal)).includes('"type":"change"')) continue;
    const { entries } = readStored(stored);
    const turns = new Map<number, Change[]>();
    let count = 0;
    for (const entry of entries) {
      if (entry.type === "turn") count++;
      else if (entry.type === "undo") {
        const settled = new Set(entry.paths);
        const rest = turns.get(entry.turn)?.filter(({ path }) => !settled.has(displayPath(root, path))) ?? [];
        if (rest.length > 0) turns.set(entry.turn, rest);
        else turns.delete(entry.turn);
      } else if (entry.type === "change") (turns.get(count) ?? turns.set(count, []).get(count))?.push(entry);
    }
    const [turn = 0, changes = []] = [...turns].at(-1) ?? [];
    const at = changes.at(-1)?.at ?? 0;
    if (at > (latest?.at ?? 0)) latest = { stored, entries, turn, changes, at };
  }
  return latest;
}

async function revert(
  path: string,
  latestFirst: readonly Change[],
  { undoFolder }: Stored,
): Promise<{ status: "restored" | "removed" }> {
  if (identify("/", path).real !== path) throw new Error("it now leads to another file");
  const bytes = await readWhole(path, "it");
  let digest = bytes ? digestOf(bytes) : null;
  if (digest !== latestFirst.at(-1)?.before) {
    for (const { before, after } of latestFirst) {
      // A change is recorded before it is made, so it may never have been.
      if (digest !== after && digest !== before) throw new Error("something else has changed it since");
      digest = before;
    }
    if (digest === null) await rm(path);
    else {
      const kept = await readFile(join(undoFolder, digest));
      if (digestOf(kept) !== digest) throw new Error("its saved copy is damaged");
      await writeWhole(path, kept);
    }
  }
  return { status: digest === null ? "removed" : "restored" };
}

function otherActions(entries: readonly Entry[], turn: number): UndoReport["not_reverted"] {
  return recordedCalls(entries).flatMap(({ call: { name, summary, footprint }, ...recorded }) => {
    const acted = recorded.turn === turn && recorded.startedAt && footprint && kindOf(footprint) !== "observation";
    return acted && footprint.writes?.length !== 0 && name !== "edit_file" && name !== "write_file"
      ? { name, summary }
      : [];
  });
}
