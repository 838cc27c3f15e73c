import type { JobEnding, JobProcess } from "../../../src/contract/background-job.ts";
import type { ToolContext, ToolOutput } from "../../../src/contract/tool.ts";
import { isWithin } from "../../../src/workspace/identity.ts";
import { pathOutsideProject } from "../../../src/workspace/project.ts";
import { exportedFunctions } from "../../process/environment.ts";
import { endLeftovers, hasProcesses, waitForGroup } from "../../process/groups.ts";
import { JobOutputBuffer } from "../../process/job-output.ts";
import { type Program, type ProgramExit, programWith, runProgram, startProgram } from "../../process/run-program.ts";
import { failsCheck } from "../../process/sandbox/dropped.ts";
import { droppedNotes, hiddenNotes, RAN_IN_SANDBOX } from "../../process/sandbox/notes.ts";
import type { CommandPlan } from "./classify.ts";
import { locateLine } from "./folders.ts";
import { guardGit } from "./harmless.ts";
import { withOverlapCheck } from "./overlap-check.ts";
import type { CommandLine, SourceEdit } from "./parse.ts";
import { judgeStages, type Verdict, watchStages } from "./stages.ts";
import { applyOrDrop } from "./workspace-write.ts";

/** The arguments with which bash runs a line, after its own edits and these. */
function bashArgs({ source, value, edits }: CommandLine, more: readonly SourceEdit[]): string[] {
  let [script, copied] = ["", 0];
  for (const { from, to, text } of [...more, ...edits].sort((a, b) => a.from - b.from)) {
    script += source.slice(copied, from) + text;
    copied = to;
  }
  return ["--norc", "-c", "--", script + source.slice(copied), ...(value === undefined ? [] : ["bash", value])];
}

/** Runs a line as its plan requires, and builds the result. */
export async function runCommand(
  line: CommandLine,
  plan: CommandPlan,
  timeoutS: number,
  context: ToolContext,
): Promise<ToolOutput> {
  const { root, hasWritten } = context;
  const { stages, edits, onReport } = watchStages(line);
  const args = bashArgs(line, edits);
  const start = (program: Program): Promise<ProgramExit> => runProgram(program, { timeoutS, onReport }, context);
  const verdictOn = ({ capture, code, note }: ProgramExit): Verdict => {
    const { isError, notes } = judgeStages(stages, code, () => capture.text);
    return { isError, notes: note ? [...notes, note] : notes };
  };
  // How the command ended goes last, because the status line shows a result's last line.
  const outputOf = (exit: ProgramExit, remarks: readonly string[] = []): ToolOutput => {
    const { isError, notes } = verdictOn(exit);
    return { ...exit.capture.finish([...remarks, ...notes]), isError };
  };

  if (plan.runs === "harmless") {
    const git = await guardGit(locateLine(line));
    const env = { ...git.env, PATH: pathOutsideProject(root) };
    const program = programWith("bash", bashArgs(line, [...edits, ...git.edits]), root, env);
    return outputOf(await start(program).finally(git.release), git.notes);
  }
  if (plan.runs === "unconfined") {
    const run = (): Promise<ProgramExit> => start(programWith("bash", args, root, exportedFunctions()));
    if (plan.access === "write") return outputOf(await run());
    const { ended, notes } = await withOverlapCheck(run, { overlapsReads: plan.access === "read" }, context);
    return outputOf(ended, notes);
  }
  if (plan.access === "workspace-write") {
    return plan.sandbox.runToApply(args, start, async (run) => {
      const verdict = verdictOn(run.ended);
      const { isError, notes } = await applyOrDrop(run, verdict.isError, context);
      // The usual note on an interrupt says that part of the work may have been done.
      return { ...run.ended.capture.finish([...(context.signal.aborted ? [] : verdict.notes), ...notes]), isError };
    });
  }
  const { ended, dropped, hidden } = await plan.sandbox.run(args, start, hasWritten);
  const { isError, notes } = verdictOn(ended);
  const changed = dropped.some(failsCheck);
  const wouldLand = dropped.every(({ path, kind }) => kind !== "git" && kind !== "ignored" && isWithin(root, path));
  const access = wouldLand ? "workspace-write" : "write";
  const remarks = [
    ...hiddenNotes(hidden, { workspace: root, hasWritten, failure: isError ? ended.capture.text : undefined }),
    ...droppedNotes(dropped, root, `To keep them, send it again with access "${access}".`),
  ];
  const all = changed ? [...notes, ...remarks] : [...remarks, ...(isError ? [RAN_IN_SANDBOX] : []), ...notes];
  return { ...ended.capture.finish(all), isError: isError || changed, dropped };
}

const LEFT_RUNNING = "Processes that it started are still running. The action stop ends them.";

/** Starts a line as a background job, with the user's rights. */
export async function startJob(line: CommandLine, { root, outputPath }: ToolContext): Promise<JobProcess> {
  const { stages, edits, onReport } = watchStages(line);
  const output = new JobOutputBuffer(outputPath);
  // Out of habit, a model may still end the line with `&`. The job then lasts as long as what it started that way.
  const trap = { from: 0, to: 0, text: line.usesAmpersand ? "trap wait EXIT; " : "" };
  // Python holds back what it prints to a pipe, so the text that a call waits for would never arrive.
  const env = { ...exportedFunctions(), PYTHONUNBUFFERED: "1" };
  const options = { root, onOutput: (bytes: Buffer) => output.add(bytes), onReport, keepsStdinOpen: true };
  const program = await startProgram(programWith("bash", bashArgs(line, [trap, ...edits]), root, env), options);

  let isStopping = false;
  let ending: JobEnding | undefined;
  const ended = program.ended.then(async ({ code, signal }) => {
    if (isStopping) {
      await waitForGroup(program.pid);
      ending = { status: "stopped", how: "was stopped", notes: [] };
    } else {
      const { isError, notes } = judgeStages(stages, code, () => output.recent);
      const exit = isError && code === 0 ? "ended with a failed pipeline stage" : `ended with exit code ${code}`;
      ending = { status: isError ? "failed" : "succeeded", how: signal ? `was killed by ${signal}` : exit, notes };
    }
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
