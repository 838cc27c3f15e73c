import { UsageError } from "../../contract/errors.ts";
import { toJson } from "../../contract/safe-json.ts";
import { JournalReader } from "../../session/format.ts";
import { findStored, latestStored, readStored } from "../../session/store.ts";
import { recordedTasks, recordsOfTask } from "../../session/tasks.ts";
import { requestAsSent, traceOf } from "../../session/trace.ts";
import { callText, traceText } from "../../terminal/print/trace.ts";
import { rootOf } from "../../workspace/root.ts";
import type { TraceFlags } from "../support/flags.ts";
import { printWarning } from "../support/notices.ts";
import { report } from "../support/report.ts";

export function trace(id: string | undefined, flags: TraceFlags): void {
  const stored = id === undefined ? latestStored(rootOf(flags.cwd), printWarning) : findStored(id);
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
