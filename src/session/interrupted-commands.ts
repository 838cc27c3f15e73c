import { rmSync } from "node:fs";
import { failure, success } from "../contract/call.ts";
import { isSameState, type RecordedChange } from "../contract/changes.ts";
import { groupBy } from "../contract/collections.ts";
import type { Warn } from "../contract/event.ts";
import { namesIn } from "../workspace/disk.ts";
import { displayPath } from "../workspace/identity.ts";
import { currentState } from "../workspace/path-state.ts";
import { rollBack } from "../workspace/transition.ts";
import { UndoFolder } from "../workspace/undo-folder.ts";
import { FileJournal } from "./journal.ts";
import { savedChanges } from "./saved-changes.ts";
import { amend, applyingFolder, listStored } from "./store.ts";

/**
 * Makes the workspace whole again, if an agent was killed while it applied a command's changes there. Changes that had
 * all landed stay, and otherwise they are all taken back.
 */
export async function settleInterruptedCommands(root: string, warn: Warn): Promise<void> {
  const marked = namesIn(applyingFolder()) ?? [];
  for (const stored of marked.length > 0 ? listStored(root) : []) {
    if (!marked.includes(stored.id)) continue;
    // This fails if the conversation's agent is alive and still applying, because that holds the journal's lock.
    const open = (): FileJournal => new FileJournal(stored, { root }, warn).resume();
    await amend(stored, open, (journal) => settle(journal, root, warn)).catch(() => {});
  }
}

async function settle(journal: FileJournal, root: string, warn: Warn): Promise<void> {
  const { stored } = journal;
  const { changes, timeline } = savedChanges(stored, root);
  const stopped = `The agent stopped while it applied a command's changes, in conversation ${stored.id}.`;
  const open = changes.filter(({ byCommand, isCertain }) => byCommand && !isCertain);
  for (const [id, list] of groupBy(open, ({ call }) => call)) {
    const applied = await hasLanded(list);
    const [left] = applied ? [] : await rollBack(root, list, new UndoFolder(stored.undoFolder));
    if (left) {
      const why = `${displayPath(root, left[0])} cannot be put back (${left[1]})`;
      warn(`${stopped} A part of them is still there, because ${why}. \`parallel-agent undo\` tries again.`);
      continue;
    }
    journal.append({ type: "changes_end", id, applied });
    if (!applied) warn(`${stopped} That part has now been taken back, so the command has changed nothing.`);
    if (timeline.calls.findLast(({ call }) => call.id === id)?.status === "possibly_run")
      journal.append({
        type: "result",
        id,
        status: applied ? "done" : "failed",
        result: applied ? LANDED : TAKEN_BACK,
      });
  }
  rmSync(stored.applyingMark, { force: true });
}

const LANDED = success(
  "The command succeeded and its changes were applied. Its output was lost, as the agent stopped.",
);
const TAKEN_BACK = failure("The agent stopped while it applied this command's changes. Nothing was changed.");

async function hasLanded(changes: readonly RecordedChange[]): Promise<boolean> {
  for (const { path, after } of changes) {
    const state = await currentState(path).catch(() => undefined);
    if (state === undefined || !isSameState(state, after)) return false;
  }
  return true;
}
