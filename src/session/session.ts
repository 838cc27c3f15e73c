import { rmSync } from "node:fs";
import { join } from "node:path";
import type { Replay } from "../contract/agent.ts";
import { type Emit, warnVia } from "../contract/event.ts";
import { type Journal, NO_JOURNAL } from "../contract/journal.ts";
import { History } from "../loop/history.ts";
import { temporaryFolder } from "../workspace/folders.ts";
import { offExit, onExit } from "../workspace/on-exit.ts";
import { outputPaths, saveOutput } from "../workspace/outputs.ts";
import { removeAbandonedCopies } from "../workspace/temporary.ts";
import { FileJournal } from "./journal.ts";
import { LatestRound, recover } from "./recover.ts";
import { ReplayRecorder } from "./replay.ts";
import { newId, type StoredSession, storedAs } from "./store.ts";

/** A conversation's history together with where it is saved. */
export interface Session {
  readonly id: string;
  /** Absent if it is not being saved. */
  readonly stored?: StoredSession;
  readonly journal: Journal;
  readonly history: History;
  readonly outputFolder: string;
  /** Its latest work at the time when it was resumed. */
  readonly replay?: Replay;
  /** Why the journal held an action back, if it did. */
  refusal?(): string | undefined;
  readonly resetKnownFiles?: FileJournal["resetKnownFiles"];
  close(): void;
}

export const newSession = (root: string, emit: Emit): Session => savedSession(storedAs(newId()), root, emit);

export function resumeSession(stored: StoredSession, root: string, emit: Emit): Session {
  const session = savedSession(stored, root, emit);
  const recorder = new ReplayRecorder(stored.undoFolder);
  const latest = new LatestRound();
  session.journal.resume((entry) => {
    session.history.replay(entry);
    recorder.take(entry);
    latest.take(entry);
  });
  const outputPath = outputPaths(stored.outputFolder);
  const save = (text: string): string => saveOutput(text, outputPath, "read_file");
  for (const { name, summary } of recover(session.history, latest, root, save))
    warnVia(emit)(`Possibly run before the agent stopped, and not run again: ${name} ${summary}`);
  return { ...session, replay: recorder.replay };
}

/** Nothing outlives the process, except the long outputs if the caller has a folder for them. */
export function unsavedSession(keptFolder?: string): Session {
  removeAbandonedCopies();
  const id = newId();
  const outputFolder = join(temporaryFolder(), `parallel-agent-${id}`);
  const close = (): void => {
    offExit(close);
    rmSync(outputFolder, { recursive: true, force: true });
  };
  onExit(close);
  return { id, journal: NO_JOURNAL, history: new History(), outputFolder: keptFolder ?? outputFolder, close };
}

function savedSession(stored: StoredSession, root: string, emit: Emit): Session & { journal: FileJournal } {
  removeAbandonedCopies();
  const journal = new FileJournal(stored, { root }, warnVia(emit));
  return {
    id: stored.id,
    stored,
    journal,
    history: new History(journal),
    outputFolder: stored.outputFolder,
    refusal: () => journal.refusal,
    resetKnownFiles: (known) => journal.resetKnownFiles(known),
    close: () => journal.close(),
  };
}
