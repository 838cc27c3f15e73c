import { keepStart } from "../../src/contract/shorten.ts";
import type { Stage } from "./stages.ts";

const SIGPIPE = 141;
/** Node and Python end with one of these, and not by SIGPIPE, when their reader has left. */
const BROKEN_PIPE = /\bEPIPE\b|BrokenPipeError|Broken pipe/;
const MOST_NOTES = 5;

/** Gathers the statuses that a line's stages report, and decides from them whether the call has failed. */
export class StageReports {
  readonly #stages: readonly Stage[];
  /** For each stage that has run: the status of its last run, and that of its latest run that failed. */
  readonly #statuses = new Map<Stage, { last: number; failed?: number }>();
  #unfinished = "";

  constructor(stages: readonly Stage[]) {
    this.#stages = stages;
  }

  readonly take = (text: string): void => {
    const lines = (this.#unfinished + text).split("\n");
    this.#unfinished = lines.pop()?.slice(-100) ?? "";
    for (const line of lines) {
      const [number = -1, status = 0] = line.split(" ").map(Number);
      const stage = this.#stages[number];
      if (!stage) continue;
      const isFailure = status !== 0 && status !== SIGPIPE && !stage.answers.includes(status);
      this.#statuses.set(stage, { last: status, failed: isFailure ? status : this.#statuses.get(stage)?.failed });
    }
  };

  /** `code` is the line's exit code, which is absent if it was killed. */
  judge(code: number | undefined, output: () => string): { isError: boolean; notes: string[] } {
    const reports = this.#stages.flatMap((stage) => {
      const status = this.#statuses.get(stage);
      return status ? { stage, ...status } : [];
    });
    const isAnswer = reports.some(
      ({ stage, last }) => last === code && (stage.isFinal ? stage.answers.includes(last) : last === SIGPIPE),
    );
    const failures = reports
      .filter(({ stage, failed }) => failed && !stage.isFinal && !(stage.mayBeCutOff && BROKEN_PIPE.test(output())))
      .map(({ stage, last, failed }) => ({
        isFatal: stage.weight === "fatal" || (stage.weight === "last" && last === failed),
        note: `The pipeline stage \`${keepStart(stage.text, 200)}\` failed with exit code ${failed}${stage.mayBeCutOff ? " (a later stage may have closed its pipe)" : ""}.`,
      }))
      .sort((a, b) => Number(a.isFatal) - Number(b.isFatal));
    return {
      isError: (code !== 0 && !isAnswer) || failures.some(({ isFatal }) => isFatal),
      notes: failures.slice(-MOST_NOTES).map(({ note }) => note),
    };
  }
}
