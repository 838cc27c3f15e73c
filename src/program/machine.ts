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
  /** Why the machine cannot go on. */
  #stopped: string | undefined;
  #onStep: (step: Step) => void = () => {};

  private constructor(worker: Worker, limits: Limits, signal: AbortSignal) {
    this.#worker = worker;
    this.#limits = limits;
    this.#signal = signal;
    worker.on("message", (step: Step) => this.#onStep(step));
    worker.on("error", (error) => this.#stop(`its engine failed: ${messageOf(error)}`));
    signal.addEventListener("abort", this.close);
    if (signal.aborted) this.close();
  }

  /** When `signal` aborts, the current step ends at once. */
  static async open(workerData: WorkerData, signal: AbortSignal): Promise<Machine> {
    const { default: source } = await import("#embedded/program-worker");
    // The engine's memory is outside the worker's heap, which only passes messages on.
    const resourceLimits = { maxYoungGenerationSizeMb: 3 };
    // The host's own flags, such as --input-type or a loader, are not meant for this script.
    const worker = new Worker(source, { eval: true, workerData, execArgv: [], env: {}, resourceLimits });
    await once(worker, "message");
    return new Machine(worker, workerData.limits, signal);
  }

  /** Lets the program run until it can only wait for its calls. It never rejects. */
  step(request: Request): Promise<Step> {
    const msLeft = this.#limits.computeMs - this.#computedMs + GRACE_MS;
    const timer = setTimeout(() => this.#stop(tooSlow(this.#limits)), msLeft);
    return new Promise((resolve) => {
      this.#onStep = (step) => {
        clearTimeout(timer);
        this.#computedMs = step.computedMs;
        resolve(step);
      };
      if (this.#stopped) this.#stop(this.#stopped);
      else this.#worker.postMessage(request);
    });
  }

  /** Makes a second machine in exactly this one's state, if it can. Nothing that the copy does changes this one. */
  async copy(computeMs: number): Promise<Machine | undefined> {
    const limits = { ...this.#limits, computeMs };
    const { snapshot } = await this.step({ type: "snapshot" });
    return snapshot && Machine.open({ limits, snapshot }, this.#signal).catch(() => undefined);
  }

  readonly close = (): void => this.#stop("it was interrupted");

  #stop(why: string): void {
    this.#stopped ??= why;
    this.#signal.removeEventListener("abort", this.close);
    void this.#worker.terminate();
    this.#onStep({ events: [], stopped: this.#stopped, computedMs: this.#computedMs });
  }
}
