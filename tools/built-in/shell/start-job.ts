import type { JobEnding, JobProcess } from "../../../src/contract/background-job.ts";
import type { ToolContext } from "../../../src/contract/tool.ts";
import { exportedFunctions } from "../../process/environment.ts";
import { endLeftovers, hasProcesses, waitForGroup } from "../../process/groups.ts";
import { JobOutputBuffer } from "../../process/job-output.ts";
import { type ProgramEnding, programWith, startProgram } from "../../process/run-program.ts";
import { type CommandLine, withEdits } from "./parse.ts";
import { StageReports } from "./stage-reports.ts";
import { watchStages } from "./stages.ts";

const LEFT_RUNNING = "Processes that it started are still running. The action stop ends them.";

/** Starts a line as a background job, with the user's rights. */
export async function startJob(line: CommandLine, { root, outputPath }: ToolContext): Promise<JobProcess> {
  const { stages, edits } = watchStages(line);
  const reports = new StageReports(stages);
  const output = new JobOutputBuffer(outputPath);
  // Out of habit, a model may still end the line with `&`. The job then lasts as long as what it started that way.
  const script = (line.usesAmpersand ? "trap wait EXIT; " : "") + withEdits(line.source, [...edits, ...line.edits]);
  // Python holds back what it prints to a pipe, so the text that a call waits for would never arrive.
  const env = { ...exportedFunctions(), PYTHONUNBUFFERED: "1" };
  const program = await startProgram(programWith("bash", ["--norc", "-c", "--", script], root, env), {
    root,
    onOutput: (bytes) => output.add(bytes),
    onReport: stages.length > 0 ? reports.take : undefined,
    keepsStdinOpen: true,
  });

  let isStopping = false;
  let ending: JobEnding | undefined;
  const endingOf = ({ code, signal }: ProgramEnding): JobEnding => {
    if (isStopping) return { status: "stopped", how: "was stopped", notes: [] };
    const { isError, notes } = reports.judge(code, () => output.recent);
    const exit = isError && code === 0 ? "ended with a failed pipeline stage" : `ended with exit code ${code}`;
    return { status: isError ? "failed" : "succeeded", how: signal ? `was killed by ${signal}` : exit, notes };
  };
  const ended = program.ended.then(async (programEnding) => {
    if (isStopping) await waitForGroup(program.pid);
    ending = endingOf(programEnding);
    return ending;
  });
  return {
    command: line.source,
    get lastLine() {
      return output.lastLine;
    },
    get ending() {
      return ending && !isStopping && hasProcesses(program.pid)
        ? { ...ending, notes: [...ending.notes, LEFT_RUNNING] }
        : ending;
    },
    ended,
    takeOutput: (notes) => output.take(notes),
    waitForText: (text, signal) => output.waitFor(text, signal),
    forgetOutput: () => output.forget(),
    async stop() {
      isStopping = true;
      if (ending) await endLeftovers(program.pid);
      else program.stop("Stopped.");
      return ended;
    },
  };
}
