import type { ToolOutput } from "./tool.ts";

/** A command that keeps running after the call that started it has returned. */
export interface JobProcess {
  readonly command: string;
  /** The last line that it has printed. It is raw and untrusted. */
  readonly lastLine: string;
  /** It is absent while the job runs. */
  readonly ending: JobEnding | undefined;
  /** Resolves when the job has ended, and never rejects. */
  readonly ended: Promise<JobEnding>;
  /** Returns the output that is new since the last time, followed by the notes. */
  takeOutput(notes: readonly string[]): ToolOutput;
  /** Resolves once the job has printed the text. Output from before the last `forgetOutput` does not count. */
  waitForText(text: string, signal: AbortSignal): Promise<void>;
  forgetOutput(): void;
  /** Ends the job's whole process group. */
  stop(): Promise<JobEnding>;
}

export interface JobEnding {
  readonly status: "succeeded" | "failed" | "stopped";
  /** Completes the sentence "The job …". It quotes neither the command nor its output, so our own notes may use it. */
  readonly how: string;
  /** More about a failure, such as which stage of a pipeline failed. These may quote the command. */
  readonly notes: readonly string[];
}

export interface BackgroundJob {
  /** Counted from 1 in each conversation. */
  readonly id: number;
  readonly process: JobProcess;
}

/** The background jobs of one conversation. No other conversation can reach them. */
export interface JobTable {
  /** Calls `start` and numbers the job. It throws without starting anything if too many jobs are running. */
  add(start: () => Promise<JobProcess>): Promise<BackgroundJob>;
  /** It throws if there is no such job, and says which there are. */
  get(id: number): BackgroundJob;
  /** Records that a result has told the model of the job's end, so that no note has to. */
  markReported(id: number): void;
}
