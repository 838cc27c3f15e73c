import type { Resolved } from "../../../src/config/config.ts";
import { messageOf } from "../../../src/contract/errors.ts";
import { fieldsOf } from "../../../src/contract/json.ts";
import { displayPath } from "../../../src/workspace/identity.ts";
import { within } from "../../common/deadline.ts";
import type { SourceContext, ToolSource, UserTool } from "../common/source.ts";
import { TrustedCode } from "../common/trusted-code.ts";
import type { ToolRequest } from "../defined/definition.ts";
import type { ToolResponse } from "../defined/returned-value.ts";
import { definedTool, responseText, type SendOptions, type ToolHost } from "../defined/tool.ts";
import { HostProcess } from "./host-process.ts";

/** Loads a file that exports tools. If the file cannot be loaded, or a tool is malformed, it warns and goes on. */
export function openModule(spec: Resolved<{ path: string }>, { root, warn, changed }: SourceContext): ToolSource {
  const shown = displayPath(root, spec.path);
  const pool = new HostPool(spec.path, root, TrustedCode.of(spec, root));
  const files = spec.files.map(({ path }) => path);
  const host: ToolHost = { origin: `module:${shown}`, files, send: (...args) => pool.send(...args) };
  let tools: UserTool[] = [];
  const load = async (): Promise<void> => {
    if (spec.files[0]?.digest === null) throw new Error("there is no such file");
    const definitions: unknown[] = JSON.parse(responseText(await pool.loaded));
    tools = definitions.flatMap((data) => {
      try {
        return definedTool(data, host);
      } catch (error) {
        warn(`${fieldsOf(data).name || "A tool"} in ${shown} is left out: ${messageOf(error)}`);
        return [];
      }
    });
    changed();
  };
  const started = load().catch((error) => {
    const reason = messageOf(error).replace(/\nRequire stack.*/s, "");
    warn(`The module ${shown} is left out: ${reason.replace(/\s+/g, " ")}`);
    void pool.close();
  });
  return { name: `The module ${shown}`, started, tools: () => tools, close: () => pool.close() };
}

const LOAD_TIMEOUT_MS = 60_000;

/** The processes of one module. All calls share one process and its state, until a call blocks or ends that process. */
class HostPool {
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
