import { existsSync } from "node:fs";
import type { UndoReport } from "../../contract/reports.ts";
import { recordedChanges } from "../../session/change-report.ts";
import { chosenStored, headerOf, warnOfUnreadable } from "../../session/store.ts";
import { undo as undoLatest } from "../../session/undo.ts";
import { undoConcern, undoText } from "../../terminal/print/reports.ts";
import { visible } from "../../terminal/text/visible.ts";
import { gitPatch } from "../../workspace/git-patch.ts";
import { displayPath, isWithin } from "../../workspace/identity.ts";
import { projectRoot, rootOf } from "../../workspace/project.ts";
import { complain, EXIT } from "../support/exit.ts";
import type { Flags } from "../support/flags.ts";
import { printWarning, report } from "../support/output.ts";
import { agrees } from "../support/stdin.ts";

/** Prints a conversation's net change as a patch. Whatever is not part of the patch goes to stderr. */
export async function diff(id: string | undefined, flags: Flags & { turn?: number }): Promise<void> {
  const here = rootOf(flags.cwd);
  const stored = chosenStored(id, here, printWarning);
  const own = id === undefined ? here : headerOf(stored).root;
  // A workspace that is gone is taken to have moved here.
  const root = typeof own === "string" && existsSync(own) ? own : here;
  const { changes, remarks } = await recordedChanges(stored, root, flags.turn);
  // In a folder below the top of a repository, git takes a patch's paths from the top, and skips others in silence.
  const top = projectRoot(root);
  for (const change of changes) {
    const path = displayPath(root, change.path);
    const isInside = [change.path, change.from ?? change.path].every((it) => isWithin(top, it));
    const patch = isInside ? await gitPatch(change, top) : undefined;
    const why = isInside ? "no copy of one of its versions is kept" : "it is outside the project";
    if (!patch) complain(`The patch leaves out ${path}, because ${why}.`, EXIT.failure);
    else if (process.stdout.isTTY) process.stdout.write(visible(patch.toString()));
    else await new Promise((resolve) => process.stdout.write(patch, resolve));
    if (change.isMixed) printWarning(`The patch of ${path} includes changes by someone else.`);
  }
  for (const remark of remarks) printWarning(remark);
}

const HOW_TO_SKIP = "parallel-agent undo --skip";

export async function undo(flags: Flags & { dryRun?: boolean; skip?: boolean }): Promise<void> {
  const canAsk = process.stdin.isTTY && process.stderr.isTTY;
  warnOfUnreadable(printWarning);
  const undone = await undoLatest(rootOf(flags.cwd), { ...flags, confirm: canAsk ? confirm : undefined });
  // A user who declined has just seen the list, so it is not printed again.
  if (undone?.outcome !== "declined" || flags.output === "json")
    report(flags, undone ?? { files: [], not_reverted: [] }, () =>
      undoText(undone, { howToSkip: flags.skip ? undefined : HOW_TO_SKIP }),
    );

  const isCommitted = undone?.files.some(({ committed }) => committed);
  const howToKeep = isCommitted ? ` To keep what is committed and reach older turns: ${HOW_TO_SKIP}` : "";
  if (undone?.outcome === "refused") {
    const why = `this undo ${undoConcern(undone)}, and nobody can be asked`;
    complain(`Nothing was reverted, because ${why}. Pass --yes to go ahead.${howToKeep}`, EXIT.denied);
  } else if (undone?.outcome === "declined")
    complain(`You declined, so nothing was reverted.${howToKeep}`, EXIT.failure);
  else if (undone?.outcome === "done" && (undone.unsaved || undone.files.some(({ status }) => status === "left")))
    process.exitCode = EXIT.failure;
}

function confirm(preview: UndoReport): Promise<boolean> {
  process.stderr.write(`${undoText(preview)}\n`);
  const commits = preview.files.some(({ committed }) => committed) ? " The commits stay; only the files change." : "";
  return agrees(`This undo ${undoConcern(preview)}.${commits} Go ahead? [y/N] `);
}
