import * as z from "zod";
import type { BackgroundJob, JobProcess, JobTable } from "../../../src/contract/background-job.ts";
import type { ToolContext, ToolOutput } from "../../../src/contract/tool.ts";
import { within } from "../../common/deadline.ts";

/** A start without `until` waits this long, so that a command that fails at once is reported as a failure. */
const FIRST_OUTPUT_S = 0.5;
/** A server may announce itself just before it finds its port taken, so a start waits this long after the text. */
const SETTLE_MS = 200;
const PROGRESS_MS = 200;
const MAX_UNTIL_LENGTH = 1000;

/** The inputs that `shell` and `job` share. */
export const untilInput = z
  .string()
  .max(MAX_UNTIL_LENGTH)
  .refine((text) => text.trim() !== "", "is empty, so give a text or leave it out")
  .optional();
export const timeoutInput = z.number().positive().max(86_400).optional();

export interface WaitOptions {
  /** The text to wait for. Without it, the wait is for the job's end. */
  readonly until?: string;
  readonly timeoutS: number;
}

export function jobsOf({ turn }: ToolContext): JobTable {
  if (!turn.jobs) throw new Error("Background jobs exist only within a conversation. Run the command directly.");
  return turn.jobs;
}

/** The result of the call that has just started a job. */
export async function watchStart(job: BackgroundJob, options: WaitOptions, context: ToolContext): Promise<ToolOutput> {
  const hasUntil = options.until !== undefined;
  const event = await firstEvent(job.process, hasUntil ? options : { timeoutS: FIRST_OUTPUT_S }, context);
  if (event === "printed") await within(SETTLE_MS, job.process.ended, context.signal);
  if (!context.signal.aborted)
    return reportJob(job, context, hasUntil ? reportOfWait(event, options) : { failsWithJob: true, keepsOutput: true });
  // An interrupt stops the calls that are running, and the user would not expect this one to leave a process behind.
  await job.process.stop();
  return reportJob(job, context, { problem: "The user interrupted its start." });
}

/** Waits for a job's text or its end. The result is an error if the job fails, or if what was awaited does not happen. */
export async function waitForJob(job: BackgroundJob, options: WaitOptions, context: ToolContext): Promise<ToolOutput> {
  const event = await firstEvent(job.process, options, context);
  const isInterrupted = !event && context.signal.aborted;
  return reportJob(
    job,
    context,
    isInterrupted ? { problem: "The user interrupted the wait." } : reportOfWait(event, options),
  );
}

type JobEvent = "printed" | "ended";

function reportOfWait(event: JobEvent | undefined, { until, timeoutS }: WaitOptions): ReportOptions {
  const quoted = JSON.stringify(until);
  if (event === "printed") return { failsWithJob: true, remark: `It printed ${quoted}.` };
  if (event === "ended") return { failsWithJob: true, problem: until && `It never printed ${quoted}.` };
  return { problem: `It did not ${until ? `print ${quoted}` : "end"} within ${timeoutS} s.` };
}

/** Returns undefined if the time passes, or the call is interrupted, first. */
async function firstEvent(
  process: JobProcess,
  { until, timeoutS }: WaitOptions,
  { signal, progress }: ToolContext,
): Promise<JobEvent | undefined> {
  const done = new AbortController();
  // The text comes first in the race, because it counts even if the job has ended since printing it.
  const printed = until === undefined ? [] : [process.waitForText(until, done.signal).then(() => "printed" as const)];
  const event = Promise.race([...printed, process.ended.then(() => "ended" as const)]);
  let shown = "";
  const ticker = setInterval(() => {
    if (process.lastLine !== shown) progress(process.lastLine);
    shown = process.lastLine;
  }, PROGRESS_MS);
  return within(timeoutS * 1000, event, signal).finally(() => {
    done.abort();
    clearInterval(ticker);
  });
}

interface ReportOptions {
  /** A sentence that makes the result an error. */
  readonly problem?: string;
  readonly remark?: string;
  /** The result is an error if the job has failed or was stopped. */
  readonly failsWithJob?: boolean;
  /** A later wait may still find its text in this output. */
  readonly keepsOutput?: boolean;
}

/** A job's new output and its state. The state goes last, because the status line shows a result's last line. */
export function reportJob(
  { id, process }: BackgroundJob,
  context: ToolContext,
  options: ReportOptions = {},
): ToolOutput {
  const { problem, remark, failsWithJob = false, keepsOutput } = options;
  const { ending } = process;
  if (ending) jobsOf(context).markReported(id);
  if (!keepsOutput) process.forgetOutput();
  const state = [`Job ${id} ${ending?.how ?? "is running"}.`, problem, remark].filter(Boolean).join(" ");
  const hasFailed = failsWithJob && ending !== undefined && ending.status !== "succeeded";
  return { ...process.takeOutput([...(ending?.notes ?? []), `[${state}]`]), isError: !!problem || hasFailed };
}
