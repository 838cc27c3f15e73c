import { messageOf, UsageError } from "../../contract/errors.ts";
import { deleteStored, findStored, listStored, warnOfUnreadable } from "../../session/store.ts";
import { summaryOf } from "../../session/summary.ts";
import { sessionsText } from "../../terminal/print/reports.ts";
import { formatCount } from "../../terminal/text/format.ts";
import { rootOf } from "../../workspace/root.ts";
import { complain, EXIT } from "../support/exit.ts";
import type { SessionsFlags } from "../support/flags.ts";
import { printWarning } from "../support/notices.ts";
import { report } from "../support/report.ts";

const DAY_MS = 86_400_000;

export function list(flags: SessionsFlags): void {
  warnOfUnreadable(printWarning);
  const sessions = inScope(flags).map(summaryOf);
  report(flags, sessions, () => sessionsText(sessions, flags.all ?? false));
}

export function remove(ids: readonly string[], flags: SessionsFlags): void {
  const { olderThan } = flags;
  if (ids.length > 0 === (olderThan !== undefined))
    throw new UsageError("Name the conversations to delete, or pass --older-than DAYS.");
  if (olderThan !== undefined) warnOfUnreadable(printWarning);
  const doomed =
    olderThan === undefined
      ? ids.map(findStored)
      : inScope(flags).filter(({ updated }) => Date.now() - updated > olderThan * DAY_MS);
  const deleted: string[] = [];
  for (const stored of doomed) {
    try {
      if (!deleted.includes(stored.id)) deleteStored(stored);
      deleted.push(stored.id);
    } catch (error) {
      complain(messageOf(error), EXIT.usage);
    }
  }
  report(flags, { deleted }, () => `Deleted ${formatCount(deleted.length, "conversation")}.`);
}

const inScope = ({ all, cwd }: SessionsFlags) => [...listStored(all ? undefined : rootOf(cwd))];
