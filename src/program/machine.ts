import { once } from "node:events";
import { Worker } from "node:worker_threads";
import { messageOf } from "../contract/errors.ts";
import { type Limits, type Request, type Step, tooSlow, type WorkerData } from "./worker/messages.ts";

/** QuickJS checks the time only between operations. One slow operation gets this long before its worker is ended. */
const GRACE_MS = 1000;

/** One program's JavaScript engine, in a thread of its own, so that no code can block or crash the agent. */
export class Machine {
  readonly #worker: Worker;
  readonly #limits: Limits;
  readonly #signal: AbortSignal;
  #computedMs = 0;

  private constructor(worker: Worker, limits: Limits, signal: AbortSignal) {
    this.#worker = worker;
    this.#limits = limits;
    this.#signal = signal;
  }

  /** When `signal` aborts, the current step ends at once. */
  static async open(workerData: WorkerData, signal: AbortSignal): Promise<Machine> {
    const { default: source } = await import("#embedded/program-worker");
    // The engine's memory is outside the worker's heap, which only passes messages on.
    const resourceLimits = { maxYoungGenerationSizeMb: 3 };
    // The host's own flags, such as --input-type or a loader, are not meant for this script.
    const worker = new Worker(source, { eval: true, workerData, execArgv: [], env: {}, resourceLimits });
    // `step` reports the errors that matter. One without a listener would end the whole process.
    worker.on("error", () => {});
    await once(worker, "message");
    return new Machine(worker, workerData.limits, signal);
  }

  /** Lets the program run until it can only wait for its calls. It never rejects. */
  async step(request: Request): Promise<Step> {
    const late = new AbortController();
    const abort = (): void => late.abort();
    const timer = setTimeout(abort, this.#limits.computeMs - this.#computedMs + GRACE_MS);
    this.#signal.addEventListener("abort", abort);
    if (this.#signal.aborted) abort();
    try {
      this.#worker.postMessage(request);
      const [step]: Step[] = await once(this.#worker, "message", { signal: late.signal });
      this.#computedMs = step?.computedMs ?? 0;
      return step ?? { events: [], computedMs: 0 };
    } catch (error) {
      this.close();
      const stopped = late.signal.aborted ? tooSlow(this.#limits) : `its engine failed: ${messageOf(error)}`;
      return { events: [], stopped, computedMs: this.#computedMs };
    } finally {
      clearTimeout(timer);
      this.#signal.removeEventListener("abort", abort);
    }
  }

  /** Makes a second machine in exactly this one's state, if it can. Nothing that the copy does changes this one. */
  async copy(limits: Limits): Promise<Machine | undefined> {
    const { snapshot } = await this.step({ type: "snapshot" });
    return snapshot && Machine.open({ limits, snapshot }, this.#signal).catch(() => undefined);
  }

  close(): void {
    void this.#worker.terminate();
  }
}
