// Takes a conversation back to before an earlier prompt. The journal keeps all that came after it.

import { existsSync } from "node:fs";
import { UsageError } from "../contract/errors.ts";
import { History } from "../loop/history.ts";
import { userMessage } from "../loop/messages.ts";
import { REWOUND } from "../loop/notes.ts";
import { JournalReader } from "./format.ts";
import { KnownFilesLog } from "./journal.ts";
import { savedChanges } from "./saved-changes.ts";
import type { Session } from "./session.ts";
import { followMove, readTimeline, type StoredSession } from "./store.ts";
import type { PastPrompt } from "./timeline.ts";

/** The prompts that have led to the present history, the oldest first. Those that a summary has replaced are among them. */
export function promptsOf({ stored }: Session): PastPrompt[] {
  const turns = stored && existsSync(stored.journal) ? readTimeline(stored, { keepsText: false }).turns : [];
  return turns.flatMap(({ prompt, isRewound }) => (prompt && !isRewound ? prompt : []));
}

/**
 * Makes the history what it was just before a turn, and returns the number of the latest job at that time. The files
 * are not touched, so undo comes first.
 */
export async function rewind(session: Session, turn: number, root: string): Promise<{ lastJob: number }> {
  const { stored, history, journal } = session;
  if (!stored) throw new UsageError("The conversation is not being saved, so it cannot be rewound.");
  if (!promptsOf(session).some((prompt) => prompt.turn === turn))
    throw new UsageError(`Turn ${turn} is not one of the prompts that led here.`);
  // A rewind that cannot be saved would be gone after a resume, so it is refused.
  await journal.commit();
  const [earlier, known, reader] = [new History(), new KnownFilesLog(), new JournalReader(stored.journal)];
  let turns = 0;
  for (const entry of reader) {
    if (entry.type === "turn" && ++turns === turn) break;
    earlier.replay(entry);
    known.take(entry);
  }

  // The thinking in the earlier messages is signed together with the prefix of that time.
  const { prefix, basis, messages } = earlier;
  if (basis && JSON.stringify(prefix) !== JSON.stringify(history.prefix))
    history.record({ type: "prefix", prefix, basis });
  session.resetKnownFiles?.(known.list((path) => followMove(path, reader.header, root)));
  history.record({ type: "rewind", turn, messages });
  // The model once more believes that these jobs are running, so it has to be told again if they have ended.
  for (const job of earlier.unreportedJobs)
    if (!history.unreportedJobs.has(job)) history.record({ type: "job", job, status: "started" });
  for (const job of history.unreportedJobs)
    if (job > earlier.lastJob) history.record({ type: "job", job, status: "reported" });
  if (hasEffectsSince(turn, stored, root) && !history.awaitsServer) history.add(userMessage(REWOUND));
  await journal.commit();
  return { lastJob: earlier.lastJob };
}

/** Whether the world may differ from what it was before the turn, because of something that this conversation did. */
function hasEffectsSince(turn: number, stored: StoredSession, root: string): boolean {
  const { changes, otherActions, timeline } = savedChanges(stored, root);
  const undidEarlierTurn = timeline.undos.some((undo) => undo.latestTurn >= turn && undo.turn < turn);
  return undidEarlierTurn || [...changes, ...otherActions].some((it) => it.turn >= turn);
}
