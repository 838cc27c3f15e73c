import type { DroppedOutput } from "../../../src/contract/dropped.ts";
import type { ToolContext, ToolOutput } from "../../../src/contract/tool.ts";
import { isWithin } from "../../../src/workspace/identity.ts";
import { pathOutsideProject } from "../../../src/workspace/project.ts";
import { exportedFunctions } from "../../process/environment.ts";
import { type Program, type ProgramExit, programWith, runProgram } from "../../process/run-program.ts";
import { failsCheck } from "../../process/sandbox/dropped.ts";
import { droppedNotes, hiddenNotes, RAN_IN_SANDBOX } from "../../process/sandbox/notes.ts";
import { type CommandPlan, locateLine } from "./classify.ts";
import { guardGit } from "./harmless-git.ts";
import { racedNote, withOverlapCheck } from "./overlap-check.ts";
import { type CommandLine, type SourceEdit, withEdits } from "./parse.ts";
import { StageReports } from "./stage-reports.ts";
import { watchStages } from "./stages.ts";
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
): Promise<ToolOutput & DroppedOutput> {
  const { root } = context;
  const { stages, edits } = watchStages(line);
  const reports = new StageReports(stages);
  const bashArgs = (more: readonly SourceEdit[] = []): string[] => [
    ...["--norc", "-c", "--", withEdits(line.source, [...edits, ...more, ...line.edits])],
    ...(value === undefined ? [] : ["bash", value]),
  ];
  const start = (program: Program): Promise<ProgramExit> =>
    runProgram(program, { timeoutS, onReport: stages.length > 0 ? reports.take : undefined }, context);
  const judge = ({ capture, code, note }: ProgramExit): { isError: boolean; notes: string[] } => {
    const { isError, notes } = reports.judge(code, () => capture.text);
    return { isError, notes: note ? [...notes, note] : notes };
  };
  // How the command ended goes last, because the status line shows a result's last line.
  const outputOf = (exit: ProgramExit, remarks: readonly string[] = []): ToolOutput => {
    const { isError, notes } = judge(exit);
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
          const { isError, notes } = judge(run.ended);
          const outcome = await applyOrDrop(run, isError, context);
          return { ...run.ended.capture.finish([...notes, ...outcome.notes]), isError: !outcome.isApplied };
        });
      }
      const { hasWritten } = context;
      const { ended, dropped, hidden } = await plan.sandbox.run(bashArgs(), start, hasWritten);
      const { isError, notes } = judge(ended);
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
