import { JournalReader } from "../../src/session/format.ts";
import { ReplayRecorder } from "../../src/session/replay.ts";

export const plainText = (line) => line.map(({ text }) => text).join("");

/** The prompts and answers that the REPL would show if this agent's saved conversation were resumed. */
export function wordsShownOnResume({ session: { stored } }) {
  const recorder = new ReplayRecorder(stored.undoFolder);
  for (const entry of new JournalReader(stored.journal)) recorder.take(entry);
  return recorder.replay.steps.flatMap(({ events }) => events.flatMap(([event]) => event.text ?? []));
}
