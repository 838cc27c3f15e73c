import { messageOf, UsageError } from "../../contract/errors.ts";
import { toJson } from "../../contract/json.ts";
import { JournalReader } from "../../session/format.ts";
import {
  chosenStored,
  deleteStored,
  findStored,
  listStored,
  readTimeline,
  summaryOf,
  warnOfUnreadable,
} from "../../session/store.ts";
import { requestAsSent, traceOf } from "../../session/trace.ts";
import { transcriptOf } from "../../session/transcript.ts";
import { markdownOf } from "../../terminal/print/export.ts";
import { sessionsText } from "../../terminal/print/reports.ts";
import { callText, traceText } from "../../terminal/print/trace.ts";
import { formatCount } from "../../terminal/text/format.ts";
import { rootOf } from "../../workspace/project.ts";
import { complain, EXIT } from "../support/exit.ts";
import type { Flags } from "../support/flags.ts";
import { printWarning, report } from "../support/output.ts";

type SessionsFlags = Flags & { all?: boolean; olderThan?: number };
type TraceFlags = Flags & { request?: number | "last"; call?: number; task?: number };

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

export function exportSession(id: string | undefined, { cwd }: Flags): void {
  const stored = chosenStored(id, rootOf(cwd), printWarning);
  process.stdout.write(markdownOf(stored.id, transcriptOf(readTimeline(stored))));
}

export function trace(id: string | undefined, flags: TraceFlags): void {
  const stored = chosenStored(id, rootOf(flags.cwd), printWarning);
  const whole = readTimeline(stored);
  const task = flags.task === undefined ? undefined : whole.tasks[flags.task - 1];
  const timeline = flags.task === undefined ? whole : task?.timeline;
  if (!timeline) throw new UsageError(`There is no task ${flags.task}. \`parallel-agent trace\` shows their numbers.`);
  if (flags.request !== undefined) {
    const body = requestAsSent(new JournalReader(stored.journal), flags.request, task?.id);
    process.stdout.write(`${toJson(body, process.stdout.isTTY ? 2 : undefined)}\n`);
    return;
  }
  const traced = traceOf(stored.id, timeline);
  if (flags.call === undefined) {
    report(flags, traced, () => traceText(traced, process.stdout.columns ?? 120));
    return;
  }
  const call = traced.requests.flatMap(({ calls }) => calls).find(({ number }) => number === flags.call);
  if (!call) throw new UsageError(`There is no call ${flags.call}. \`parallel-agent trace\` shows their numbers.`);
  report(flags, call, () => callText(call));
}
