import * as z from "zod";
import { EVERY_PATH, type Footprint, key } from "../../../src/contract/footprint.ts";
import { DEFAULT_TIMEOUT_S } from "../../../src/contract/tool.ts";
import { builtInTool } from "../../common/built-in-tool.ts";
import { jobsOf, reportJob, timeoutInput, untilInput, waitForJob } from "./watch-job.ts";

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
    return {
      summary: `${action} ${id}${until ? ` until ${JSON.stringify(until)}` : ""}`,
      footprint,
      onlySupervises: true,
    };
  },
  async run({ id, action, until, timeout_s: timeoutS = DEFAULT_TIMEOUT_S }, context) {
    const job = jobsOf(context).get(id);
    if (action === "wait") return waitForJob(job, { until, timeoutS }, context);
    if (action === "stop") await job.process.stop();
    return reportJob(job, context);
  },
});
