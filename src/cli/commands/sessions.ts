import { messageOf, UsageError } from "../../contract/errors.ts";
import { toJson } from "../../contract/json.ts";
import { JournalReader } from "../../session/format.ts";
import {
  chosenStored,
  deleteStored,
  findStored,
  listStored,
  readStored,
  warnOfUnreadable,
} from "../../session/store.ts";
import { summaryOf } from "../../session/summary.ts";
import { recordedTasks, recordsOfTask } from "../../session/tasks.ts";
import { requestAsSent, traceOf } from "../../session/trace.ts";
import { transcriptOf } from "../../session/transcript.ts";
import { markdownOf } from "../../terminal/print/export.ts";
import { sessionsText } from "../../terminal/print/reports.ts";
import { callText, traceText } from "../../terminal/print/trace.ts";
import { formatCount } from "../../terminal/text/format.ts";
import { rootOf } from "../../workspace/project.ts";
import { complain, EXIT } from "../support/exit.ts";
import type { Flags, SessionsFlags, TraceFlags } from "../support/flags.ts";
import { printWarning, report } from "../support/output.ts";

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

export function exportSession(id: string | undefined, { cwd }: Pick<Flags, "cwd">): void {
  const stored = chosenStored(id, rootOf(cwd), printWarning);
  process.stdout.write(markdownOf(stored.id, transcriptOf(readStored(stored).entries)));
}

export function trace(id: string | undefined, flags: TraceFlags): void {
  const stored = chosenStored(id, rootOf(flags.cwd), printWarning);
  const { entries: all } = readStored(stored);
  const task = flags.task === undefined ? undefined : recordedTasks(all)[flags.task - 1];
  const entries = flags.task === undefined ? all : task?.entries;
  if (!entries) throw new UsageError(`There is no task ${flags.task}. \`parallel-agent trace\` shows their numbers.`);
  if (flags.request !== undefined) {
    const reader = new JournalReader(stored.journal);
    const body = requestAsSent(task ? recordsOfTask(reader, task.task.id) : reader, flags.request);
    process.stdout.write(`${toJson(body, process.stdout.isTTY ? 2 : undefined)}\n`);
    return;
  }
  const traced = traceOf(stored.id, entries);
  if (flags.call === undefined) {
    report(flags, traced, () => traceText(traced, process.stdout.columns ?? 120));
    return;
  }
  const call = traced.requests.flatMap(({ calls }) => calls).find(({ number }) => number === flags.call);
  if (!call) throw new UsageError(`There is no call ${flags.call}. \`parallel-agent trace\` shows their numbers.`);
  report(flags, call, () => callText(call));
}
