import type { UndoReport } from "../../contract/reports.ts";
import { warnOfUnreadable } from "../../session/store.ts";
import { undo as undoLatest } from "../../session/undo.ts";
import { undoConcern, undoText } from "../../terminal/print/reports.ts";
import { rootOf } from "../../workspace/root.ts";
import { agrees } from "../support/agrees.ts";
import { complain, EXIT } from "../support/exit.ts";
import type { UndoFlags } from "../support/flags.ts";
import { printWarning } from "../support/notices.ts";
import { report } from "../support/report.ts";

const HOW_TO_SKIP = "parallel-agent undo --skip";

export async function undo(flags: UndoFlags): Promise<void> {
  const canAsk = process.stdin.isTTY && process.stderr.isTTY;
  warnOfUnreadable(printWarning);
  const undone = await undoLatest(rootOf(flags.cwd), { ...flags, confirm: canAsk ? confirm : undefined });
  // A user who declined has just seen the list, so it is not printed again.
  if (undone?.outcome !== "declined" || flags.output === "json")
    report(flags, undone ?? { files: [], not_reverted: [] }, () =>
      undoText(undone, flags.skip ? undefined : HOW_TO_SKIP),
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
