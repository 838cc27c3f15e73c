import { UsageError } from "../../contract/errors.ts";
import { toJson } from "../../contract/safe-json.ts";
import { findStored, latestStored, readStored } from "../../session/store.ts";
import { recordedTasks } from "../../session/tasks.ts";
import { requestAsSent, traceOf } from "../../session/trace.ts";
import { callText, traceText } from "../../terminal/print/trace.ts";
import { rootOf } from "../../workspace/root.ts";
import type { TraceFlags } from "../support/flags.ts";
import { report } from "../support/report.ts";

export function trace(id: string | undefined, flags: TraceFlags): void {
  const stored = id === undefined ? latestStored(rootOf(flags.cwd)) : findStored(id);
  const { entries: all } = readStored(stored);
  const entries = flags.task === undefined ? all : recordedTasks(all)[flags.task - 1]?.entries;
  if (!entries) throw new UsageError(`There is no task ${flags.task}. \`parallel-agent trace\` shows their numbers.`);
  if (flags.request !== undefined) {
    process.stdout.write(`${toJson(requestAsSent(entries, flags.request), process.stdout.isTTY ? 2 : undefined)}\n`);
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
