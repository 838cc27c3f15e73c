import * as z from "zod";
import type { BackgroundJob, JobProcess, JobTable } from "../../../src/contract/background-job.ts";
import { EVERY_PATH, type Footprint, key } from "../../../src/contract/footprint.ts";
import { DEFAULT_TIMEOUT_S, type ToolContext, type ToolOutput } from "../../../src/contract/tool.ts";
import { builtInTool } from "../../common/built-in-tool.ts";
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

interface WaitOptions {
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

type JobEvent = "printed" | "ended";

/** The result is an error if the job fails, or if what was awaited does not happen. */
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
function reportJob({ id, process }: BackgroundJob, context: ToolContext, options: ReportOptions = {}): ToolOutput {
  const { problem, remark, failsWithJob = false, keepsOutput } = options;
  const { ending } = process;
  if (ending) jobsOf(context).markReported(id);
  if (!keepsOutput) process.forgetOutput();
  const state = [`Job ${id} ${ending?.how ?? "is running"}.`, problem, remark].filter(Boolean).join(" ");
  const hasFailed = failsWithJob && ending !== undefined && ending.status !== "succeeded";
  return { ...process.takeOutput([...(ending?.notes ?? []), `[${state}]`]), isError: !!problem || hasFailed };
}

export const jobTool = builtInTool({
  name: "job",
  description:
    "Returns the new output of a job that shell started with background. read returns at once, wait waits for the job's end or for until, and stop ends the job. Use wait rather than sleep, and stop rather than kill. Do not use it to poll: you are told when a job ends. Later calls wait for a wait or a stop.",
  input: {
    id: z.int().min(1).describe("The job's number"),
    action: z.enum(["read", "wait", "stop"]).describe("What to do"),
    until: untilInput.describe("For wait: text to expect in new output"),
    timeout_s: timeoutInput.describe(`For wait; default ${DEFAULT_TIMEOUT_S}`),
  },
  touches: "the conversation's own jobs",
  footprintVaries: true,
  // The user has approved the job's command, and this tool can only watch or end it.
  approval: "never",
  declare({ id, action, until }) {
    if (until !== undefined && action !== "wait") throw new Error(`until works only with the action wait.`);
    // A read comes after the earlier commands and edits, which may have made the job print something.
    const footprint: Footprint =
      action === "read" ? { reads: [EVERY_PATH] } : { writes: [key(`job:${id}`)], role: "pause" };
    const summary = `${action} ${id}${until ? ` until ${JSON.stringify(until)}` : ""}`;
    return { summary, footprint, onlySupervises: true };
  },
  async run({ id, action, until, timeout_s: timeoutS = DEFAULT_TIMEOUT_S }, context) {
    const job = jobsOf(context).get(id);
    if (action === "stop") await job.process.stop();
    if (action !== "wait") return reportJob(job, context);
    const event = await firstEvent(job.process, { until, timeoutS }, context);
    if (!event && context.signal.aborted) return reportJob(job, context, { problem: "The user interrupted the wait." });
    return reportJob(job, context, reportOfWait(event, { until, timeoutS }));
  },
});
