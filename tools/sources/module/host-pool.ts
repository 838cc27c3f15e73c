import { within } from "../../common/within.ts";
import type { TrustedCode } from "../common/trusted-code.ts";
import type { ToolRequest, ToolResponse } from "../defined/definition.ts";
import type { SendOptions } from "../defined/tool.ts";
import { HostProcess } from "./host-process.ts";

const LOAD_TIMEOUT_MS = 60_000;

/** The processes of one module. All calls share one process and its state, until a call blocks or ends that process. */
export class HostPool {
  readonly #open: () => HostProcess;
  readonly #code: TrustedCode;
  readonly #all: HostProcess[];
  readonly loaded: Promise<ToolResponse>;
  #queue: Promise<unknown> = Promise.resolve();

  constructor(path: string, root: string, code: TrustedCode) {
    this.#open = () => new HostProcess(path, root);
    this.#code = code;
    const first = this.#open();
    this.#all = [first];
    this.loaded = first.loaded;
  }

  /** Requests are handed over one by one, so that none is sent to a process which the one before has just blocked. */
  async send(request: ToolRequest, options: SendOptions): Promise<ToolResponse> {
    const { context } = options;
    if (context) await this.#code.confirm(context);
    const handedOver = this.#queue.then(async () => {
      context?.signal.throwIfAborted();
      const host = await this.#findFree(context?.signal);
      context?.signal.throwIfAborted();
      return { response: host.send(request, options) };
    });
    this.#queue = handedOver.catch(() => {});
    return (await handedOver).response;
  }

  async close(): Promise<void> {
    await Promise.all(this.#all.map((host) => host.stop()));
  }

  async #findFree(signal?: AbortSignal): Promise<HostProcess> {
    for (const host of this.#all) if (await host.isFree()) return host;
    this.#code.assertUnchanged();
    const host = this.#open();
    this.#all.push(host);
    const loaded = await within(LOAD_TIMEOUT_MS, host.loaded, signal);
    if (loaded?.type === "value") return host;
    host.isRetired = true;
    void host.stop();
    throw new Error(`The module could not be loaded again: ${loaded?.type === "error" ? loaded.message : "it hangs."}`);
  }
}
