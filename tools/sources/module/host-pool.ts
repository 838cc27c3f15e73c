import { within } from "../../common/within.ts";
import type { TrustedCode } from "../common/trusted-code.ts";
import { type Asking, HostProcess } from "./host-process.ts";
import type { Answer, Request } from "./messages.ts";

const LOADING_MS = 60_000;

/** The processes of one module. There is one, which keeps the module's state, unless a call blocks or ends it. */
export class HostPool {
  readonly #open: () => HostProcess;
  readonly #code: TrustedCode;
  readonly #all: HostProcess[];
  readonly loaded: Promise<Answer>;
  #turn: Promise<unknown> = Promise.resolve();

  constructor(path: string, root: string, code: TrustedCode) {
    this.#open = () => new HostProcess(path, root);
    this.#code = code;
    const first = this.#open();
    this.#all = [first];
    this.loaded = first.loaded;
  }

  /** Requests are handed over one by one, so that none is sent to a process which the one before has just blocked. */
  async ask(request: Request, asking: Asking): Promise<Answer> {
    const handedOver = this.#turn.then(async () => {
      asking.signal?.throwIfAborted();
      const host = await this.#free(asking.signal);
      asking.signal?.throwIfAborted();
      return { answer: host.ask(request, asking) };
    });
    this.#turn = handedOver.catch(() => {});
    return (await handedOver).answer;
  }

  async close(): Promise<void> {
    await Promise.all(this.#all.map((host) => host.stop()));
  }

  async #free(signal?: AbortSignal): Promise<HostProcess> {
    for (const host of this.#all) if (await host.isFree()) return host;
    this.#code.assertUnchanged();
    const host = this.#open();
    this.#all.push(host);
    const loaded = await within(LOADING_MS, host.loaded, signal);
    if (loaded?.type === "value") return host;
    host.isRetired = true;
    void host.stop();
    throw new Error(`The module could not be loaded again: ${loaded?.type === "error" ? loaded.message : "it hangs."}`);
  }
}
