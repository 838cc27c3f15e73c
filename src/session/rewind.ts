// Takes a conversation back to before an earlier prompt. The journal keeps all that came after it.

import { existsSync } from "node:fs";
import type { KnownFile } from "../contract/changes.ts";
import { UsageError } from "../contract/errors.ts";
import { History } from "../loop/history.ts";
import { userMessage } from "../loop/messages.ts";
import { isOwnNote, REWOUND } from "../loop/notes.ts";
import { savedChanges } from "./changed-turn.ts";
import { JournalReader } from "./format.ts";
import { KnownFilesLog } from "./journal.ts";
import type { Session } from "./session.ts";
import { followMove, type StoredSession } from "./store.ts";
import { promptIn } from "./trace.ts";

/** A prompt that began a turn. */
export interface PastPrompt {
  /** Counted from 1 over the whole journal, as undo counts turns. */
  readonly turn: number;
  readonly text: string;
  readonly at: number;
}

/** The prompts that have led to the present history, the oldest first. Those that a summary has replaced are among them. */
export function promptsOf({ stored }: Session): PastPrompt[] {
  let prompts: PastPrompt[] = [];
  let [turn, awaitsPrompt] = [0, false];
  for (const entry of stored && existsSync(stored.journal) ? new JournalReader(stored.journal) : []) {
    if (entry.type === "turn") [turn, awaitsPrompt] = [turn + 1, true];
    else if (entry.type === "rewind") prompts = prompts.filter((prompt) => prompt.turn < entry.turn);
    const text = awaitsPrompt && entry.type === "message" ? promptIn(entry) : "";
    if (!text || isOwnNote(text)) continue;
    prompts.push({ turn, text, at: entry.at });
    awaitsPrompt = false;
  }
  return prompts;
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
  const { earlier, known } = stateBefore(turn, stored, root);

  // The thinking in the earlier messages is signed together with the prefix of that time.
  const { prefix, basis, messages } = earlier;
  if (basis && JSON.stringify(prefix) !== JSON.stringify(history.prefix))
    history.record({ type: "prefix", prefix, basis });
  session.resetKnownFiles?.(known);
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

function stateBefore(
  turn: number,
  stored: StoredSession,
  root: string,
): { earlier: History; known: [string, KnownFile][] } {
  const [earlier, known, reader] = [new History(), new KnownFilesLog(), new JournalReader(stored.journal)];
  let turns = 0;
  for (const entry of reader) {
    if (entry.type === "turn" && ++turns === turn) break;
    earlier.replay(entry);
    known.take(entry);
  }
  return { earlier, known: known.list((path) => followMove(path, reader.header, root)) };
}

/** Whether the world may differ from what it was before the turn, because of something that this conversation did. */
function hasEffectsSince(turn: number, stored: StoredSession, root: string): boolean {
  const { changes, otherActions, entries } = savedChanges(stored, root);
  const start = entries.filter(({ type }) => type === "turn")[turn - 1]?.n ?? 0;
  const undidEarlierTurn = entries.some((entry) => entry.type === "undo" && entry.n > start && entry.turn < turn);
  return undidEarlierTurn || [...changes, ...otherActions].some((it) => it.turn >= turn);
}
