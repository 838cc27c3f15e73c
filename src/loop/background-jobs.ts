import type { BackgroundJob, JobProcess, JobTable } from "../contract/background-job.ts";
import type { Emit } from "../contract/event.ts";
import { keepStart } from "../contract/text.ts";
import type { History } from "./history.ts";
import { jobEndedNote, jobLostNote } from "./notes.ts";

const MAX_RUNNING_JOBS = 16;

/** Keeps the jobs of one conversation, and works out what the model has yet to be told about them. */
export class BackgroundJobs implements JobTable {
  readonly #history: History;
  readonly #emit: Emit;
  readonly #jobs = new Map<number, BackgroundJob>();
  #starting = 0;

  constructor(history: History, emit: Emit) {
    this.#history = history;
    this.#emit = emit;
  }

  get all(): BackgroundJob[] {
    return [...this.#jobs.values()];
  }

  get running(): BackgroundJob[] {
    return this.all.filter(({ process }) => !process.ending);
  }

  async add(start: () => Promise<JobProcess>): Promise<BackgroundJob> {
    if (this.running.length + this.#starting >= MAX_RUNNING_JOBS)
      throw new Error(`${MAX_RUNNING_JOBS} jobs are running, which is the limit. Stop one, or wait for one to end.`);
    this.#starting++;
    const process = await start().finally(() => this.#starting--);
    const job = { id: this.#history.lastJob + 1, process };
    this.#jobs.set(job.id, job);
    this.#history.record({ type: "job", job: job.id, status: "started" });
    // A call that is waiting for the job reports the end first, and then the user needs no notice.
    void process.ended.then(() => setImmediate(() => this.#announceEnd(job)));
    return job;
  }

  get(id: number): BackgroundJob {
    const job = this.#jobs.get(id);
    if (job) return job;
    const listed = this.running.map((it) => `${it.id} (${keepStart(it.process.command, 80)})`).join(", ");
    const why = id <= this.#history.lastJob ? `Job ${id} ended when the agent last stopped` : `There is no job ${id}`;
    throw new Error(`${why}. ${listed ? `Running: ${listed}` : "This conversation has no running job"}.`);
  }

  markReported(id: number): void {
    if (this.#history.unreportedJobs.has(id)) this.#history.record({ type: "job", job: id, status: "reported" });
  }

  /** Passes `tell` a note for each job that the model believes to be running, and that has ended or no longer exists. */
  reportEnded(tell: (note: string) => void): void {
    for (const id of this.#history.unreportedJobs) {
      const process = this.#jobs.get(id)?.process;
      if (process && !process.ending) continue;
      tell(process?.ending ? jobEndedNote(id, process.ending.how) : jobLostNote(id));
      this.markReported(id);
    }
  }

  async stopAll(): Promise<void> {
    // A job that has ended may have left a server behind.
    await Promise.all(this.all.map(({ process }) => process.stop()));
  }

  #announceEnd({ id, process: { ending, command } }: BackgroundJob): void {
    if (!ending || ending.status === "stopped" || !this.#history.unreportedJobs.has(id)) return;
    const level = ending.status === "failed" ? "warning" : "info";
    this.#emit({ type: "notice", level, text: `Job ${id} ${ending.how}: ${keepStart(command, 200)}` });
  }
}
