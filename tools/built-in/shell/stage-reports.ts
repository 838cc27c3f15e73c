import { keepStart } from "../../../src/contract/shorten.ts";
import type { Stage } from "./stages.ts";

const SIGPIPE = 141;
/** When their reader has gone, Node and Python print one of these errors instead of dying of SIGPIPE. */
const BROKEN_PIPE =
  /^(\w*Error: (write EPIPE|EPIPE: broken pipe)|BrokenPipeError: \[Errno 32\]|.*: Broken pipe( \(os error 32\))?$)/m;
/** These programs only print, so nothing is lost when their reader stops them. */
const ONLY_PRINTS =
  /^(yes|seq|cat|echo|printf|ls|find|du|tree|git|e?grep|rg|sed|awk|sort|uniq|cut|tr|jq|xargs|diff|head|tail)\b/;
const MAX_NOTES = 5;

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
      const isFailure = status !== 0 && status !== SIGPIPE && !stage.answerCodes.includes(status);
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
      ({ stage, last }) => last === code && (stage.isFinal ? stage.answerCodes.includes(last) : last === SIGPIPE),
    );
    const wasCutOff = ({ stage, last, failed }: (typeof reports)[number]): boolean =>
      failed ? stage.mayBeCutOff && BROKEN_PIPE.test(output()) : last === SIGPIPE;
    const cutOff = reports
      .filter((report) => !report.stage.isFinal && !ONLY_PRINTS.test(report.stage.text) && wasCutOff(report))
      .map(({ stage }) => `${nameOf(stage)} was cut off by a later stage, so whether it would have passed is unknown.`);
    const failures = reports
      .filter((report) => report.failed && !report.stage.isFinal && !wasCutOff(report))
      .map(({ stage, last, failed }) => ({
        isFatal: stage.onFailure === "fatal" || (stage.onFailure === "last" && last === failed),
        note: `${nameOf(stage)} failed with exit code ${failed}${stage.mayBeCutOff ? " (a later stage may have closed its pipe)" : ""}.`,
      }))
      .sort((a, b) => Number(a.isFatal) - Number(b.isFatal));
    return {
      isError: (code !== 0 && !isAnswer) || failures.some(({ isFatal }) => isFatal),
      notes: [...cutOff, ...failures.map(({ note }) => note)].slice(-MAX_NOTES),
    };
  }
}

const nameOf = ({ text }: Stage): string => `The pipeline stage \`${keepStart(text, 200)}\``;
