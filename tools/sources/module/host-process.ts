import { fileURLToPath } from "node:url";
import { within } from "../../common/within.ts";
import { ServerProcess } from "../../process/server-process.ts";
import { type Answer, LOADED, type Numbered, type Report, type Request } from "./messages.ts";

/** How long a call has to end once it has been told to. */
const GRACE_MS = 1000;
/** A process that cannot answer a ping in this time is taken up by synchronous work. */
const BUSY_MS = 2000;

export interface Asking {
  readonly timeoutS: number;
  readonly signal?: AbortSignal;
  readonly progress?: (line: string) => void;
}

interface Pending {
  readonly settle: (answer: Answer) => void;
  readonly progress?: (line: string) => void;
}

/** The agent's end of one process that has a module loaded. */
export class HostProcess {
  readonly loaded: Promise<Answer>;
  /** It has ended, or holds a call that would not stop. */
  isRetired = false;
  readonly #resident: ServerProcess;
  readonly #pending = new Map<number, Pending>();
  #ids = LOADED;
  #calls = 0;
  #isBusy = false;
  #ending: Answer | undefined;

  constructor(path: string, root: string) {
    const host = fileURLToPath(new URL("./module-host.js", import.meta.url));
    this.#resident = new ServerProcess(process.execPath, [host, path], {
      cwd: root,
      stdio: ["ignore", "ignore", "pipe", "ipc"],
    });
    this.loaded = new Promise((settle) => this.#pending.set(LOADED, { settle }));
    this.#resident.child.on("message", (report: Numbered<Report>) => {
      if (report.type === "progress") return this.#pending.get(report.id)?.progress?.(report.line);
      this.#pending.get(report.id)?.settle(report);
      this.#pending.delete(report.id);
    });
    void this.#resident.ended.then((how) => {
      this.isRetired = true;
      this.#ending = { type: "error", message: `The module's process ended: ${how}.` };
      for (const { settle } of this.#pending.values()) settle(this.#ending);
    });
  }

  /** Whether a call that was sent now would start now. */
  async isFree(): Promise<boolean> {
    if (this.#isBusy || this.isRetired) return false;
    const pong = this.#send({ type: "ping" }).answer.then(() => {
      this.#isBusy = false;
      return true;
    });
    // With no call of its own to be busy with, it is the machine that is slow.
    if (!(await within(BUSY_MS, pong)) && (this.#calls > 0 || !(await within(5 * BUSY_MS, pong)))) this.#isBusy = true;
    return !this.#isBusy && !this.isRetired;
  }

  async ask(request: Request, { timeoutS, signal, progress }: Asking): Promise<Answer> {
    const { id, answer } = this.#send(request, progress);
    this.#calls++;
    const inTime = await within(timeoutS * 1000, answer, signal);
    if (!inTime) this.#post({ type: "cancel", id });
    const isStuck = !inTime && !(await within(GRACE_MS, answer));
    this.isRetired ||= isStuck;
    // A call that will not stop ends with its process, once the others there are done.
    if (--this.#calls === 0 && this.isRetired) this.#resident.kill("SIGKILL");
    // Until then it may still write, so the calls that wait for it must go on waiting.
    if (isStuck) await answer;
    if (!inTime) signal?.throwIfAborted();
    return inTime ?? { type: "error", message: `Timed out after ${timeoutS} s. It may have done part of its work.` };
  }

  stop(): Promise<void> {
    return this.#resident.stop();
  }

  #send(request: Request, progress?: Pending["progress"]): { id: number; answer: Promise<Answer> } {
    const id = ++this.#ids;
    this.#post({ ...request, id });
    return {
      id,
      answer: new Promise((settle) =>
        this.#ending ? settle(this.#ending) : this.#pending.set(id, { settle, progress }),
      ),
    };
  }

  #post(request: Numbered<Request>): void {
    if (this.#resident.child.connected) this.#resident.child.send(request, () => {});
  }
}
