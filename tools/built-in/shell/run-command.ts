import type { JobEnding, JobProcess } from "../../../src/contract/background-job.ts";
import type { ToolContext, ToolOutput } from "../../../src/contract/tool.ts";
import { isWithin } from "../../../src/workspace/identity.ts";
import { pathOutsideProject } from "../../../src/workspace/project.ts";
import { exportedFunctions } from "../../process/environment.ts";
import { endLeftovers, hasProcesses, waitForGroup } from "../../process/groups.ts";
import { JobOutputBuffer } from "../../process/job-output.ts";
import {
  type Program,
  type ProgramEnding,
  type ProgramExit,
  programWith,
  runProgram,
  startProgram,
} from "../../process/run-program.ts";
import { failsCheck } from "../../process/sandbox/dropped.ts";
import { droppedNotes, hiddenNotes, RAN_IN_SANDBOX } from "../../process/sandbox/notes.ts";
import { type CommandPlan, locateLine } from "./classify.ts";
import { guardGit } from "./harmless.ts";
import { racedNote, withOverlapCheck } from "./overlap-check.ts";
import { type CommandLine, type SourceEdit, withEdits } from "./parse.ts";
import { StageReports, watchStages } from "./stages.ts";
import { applyOrDrop } from "./workspace-write.ts";

export interface CommandRun {
  readonly line: CommandLine;
  readonly plan: CommandPlan;
  readonly timeoutS: number;
  /** The value of `$1`, in one run of an `each`. */
  readonly value?: string;
}

/** Runs a line as its plan requires, and builds the result. */
export async function runCommand(
  { line, plan, timeoutS, value }: CommandRun,
  context: ToolContext,
): Promise<ToolOutput> {
  const { root } = context;
  const { stages, edits } = watchStages(line);
  const reports = new StageReports(stages);
  const bashArgs = (more: readonly SourceEdit[] = []): string[] => [
    ...["--norc", "-c", "--", withEdits(line.source, [...edits, ...more, ...line.edits])],
    ...(value === undefined ? [] : ["bash", value]),
  ];
  const start = (program: Program): Promise<ProgramExit> =>
    runProgram(program, { timeoutS, onReport: stages.length > 0 ? reports.take : undefined }, context);
  const exitResult = ({ capture, code, note }: ProgramExit): { isError: boolean; notes: string[] } => {
    const { isError, notes } = reports.exitResult(code, () => capture.text);
    return { isError, notes: note ? [...notes, note] : notes };
  };
  // How the command ended goes last, because the status line shows a result's last line.
  const outputOf = (exit: ProgramExit, remarks: readonly string[] = []): ToolOutput => {
    const { isError, notes } = exitResult(exit);
    return { ...exit.capture.finish([...remarks, ...notes]), isError };
  };
  const startApproved = (): Promise<ProgramExit> => start(programWith("bash", bashArgs(), root, exportedFunctions()));

  switch (plan.runs) {
    case "harmless": {
      const git = await guardGit(locateLine(line, root));
      const program = programWith("bash", bashArgs(git.edits), root, { ...git.env, PATH: pathOutsideProject(root) });
      return outputOf(await start(program).finally(git.release), git.notes);
    }
    case "sandboxed": {
      if (plan.access === "workspace-write") {
        return plan.sandbox.runToApply(bashArgs(), start, async (run) => {
          const { isError, notes } = exitResult(run.ended);
          const outcome = await applyOrDrop(run, isError, context);
          // The usual note on an interrupt says that part of the work may have been done.
          const all = [...(context.signal.aborted ? [] : notes), ...outcome.notes];
          return { ...run.ended.capture.finish(all), isError: !outcome.isApplied };
        });
      }
      const { hasWritten } = context;
      const { ended, dropped, hidden } = await plan.sandbox.run(bashArgs(), start, hasWritten);
      const { isError, notes } = exitResult(ended);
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
    case "unconfined": {
      if (plan.access === "write") return outputOf(await startApproved());
      const overlapsReads = plan.access === "read";
      const { editedByOthers } = context;
      const { ended, changed } = await withOverlapCheck(root, { overlapsReads, editedByOthers }, startApproved);
      return outputOf(ended, changed.length > 0 ? [racedNote(changed, root)] : []);
    }
  }
}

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
    const { isError, notes } = reports.exitResult(code, () => output.recent);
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
