import { undoText } from "../../print/reports.ts";
import { undo as undoLatest } from "../../session/undo.ts";
import type { ReportFlags } from "../arguments/values.ts";
import { report } from "../report.ts";
import { rootOf } from "../root.ts";

export async function undo(flags: ReportFlags & { skip?: boolean }): Promise<void> {
  const undone = await undoLatest(rootOf(flags.cwd), flags);
  report(flags, undone ?? { files: [], not_reverted: [] }, () =>
    undoText(undone, flags.skip ? undefined : "parallel-agent undo --skip"),
  );
}
