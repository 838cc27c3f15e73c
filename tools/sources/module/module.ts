import type { StdioOptions } from "node:child_process";
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import type { Resolved } from "../../../src/config/config.ts";
import { failure, textOf } from "../../../src/contract/call.ts";
import { messageOf } from "../../../src/contract/errors.ts";
import { fieldsOf, listOf } from "../../../src/contract/json.ts";
import type { ToolOutput } from "../../../src/contract/tool.ts";
import { displayPath } from "../../../src/workspace/identity.ts";
import { within } from "../../common/deadline.ts";
import { ServerProcess } from "../../process/server-process.ts";
import type { SourceContext, ToolSource, UserTool } from "../common/source.ts";
import { TrustedCode } from "../common/trusted-code.ts";
import type { ToolRequest } from "../defined/definition.ts";
import { dataOf, definedTool, GRACE_MS, type SendOptions, type ToolHost } from "../defined/tool.ts";
import type { FromHost, ToHost, WithId } from "./host.ts";

const LOAD_TIMEOUT_MS = 60_000;
/** A process that cannot answer a ping in this time is blocked by synchronous work. */
const BUSY_MS = 2000;

/** Loads a file that exports tools. If the file cannot be loaded, or a tool is malformed, it warns and goes on. */
export function openModule(spec: Resolved<{ path: string }>, { warn, changed }: SourceContext): ToolSource {
  const shown = displayPath(spec.root, spec.path);
  const first = new HostProcess(spec);
  const processes = [first];
  const host = { origin: `module:${shown}`, files: spec.files.map(({ path }) => path), send: sender(spec, processes) };
  const close = async (): Promise<void> => void (await Promise.all(processes.map(({ server }) => server.stop())));
  const tools: UserTool[] = [];
  const load = async (): Promise<void> => {
    if (spec.files[0]?.digest === null) throw new Error("there is no such file");
    for (const data of listOf(dataOf(await first.loaded))) {
      try {
        tools.push(definedTool(data, host));
      } catch (error) {
        warn(`${fieldsOf(data).name || "A tool"} in ${shown} is left out: ${messageOf(error)}`);
      }
    }
    changed();
  };
  const started = load().catch((error) => {
    const reason = messageOf(error).replace(/\nRequire stack.*/s, "");
    warn(`The module ${shown} is left out: ${reason.replace(/\s+/g, " ")}`);
    void close();
  });
  return { name: `The module ${shown}`, spec, started, tools, close };
}

/** All calls share one process and its state, until a call blocks or ends that process. Another then joins the list. */
function sender(spec: Resolved<{ path: string }>, processes: HostProcess[]): ToolHost["send"] {
  const code = TrustedCode.of(spec);
  const findFree = async (signal?: AbortSignal): Promise<HostProcess> => {
    for (const host of processes) if (await host.isFree()) return host;
    code.assertUnchanged();
    const host = new HostProcess(spec);
    processes.push(host);
    const loaded = await within(LOAD_TIMEOUT_MS, host.loaded, signal);
    if (loaded && !loaded.isError) return host;
    host.isRetired = true;
    void host.server.stop();
    throw new Error(`The module could not be loaded again: ${loaded ? textOf(loaded) : "it hangs."}`);
  };

  // Requests are handed over one by one, so that none is sent to a process which the one before has just blocked.
  let queue: Promise<unknown> = Promise.resolve();
  return async (request, options) => {
    const { context } = options;
    if (context) await code.confirm(context);
    const handedOver = queue.then(async () => {
      context?.signal.throwIfAborted();
      const host = await findFree(context?.signal);
      context?.signal.throwIfAborted();
      return { response: host.send(request, options) };
    });
    queue = handedOver.catch(() => {});
    return (await handedOver).response;
  };
}

/** Starts one process for a module, and exchanges messages with it. */
class HostProcess {
  readonly server: ServerProcess;
  readonly loaded: Promise<ToolOutput>;
  /** The process takes no new calls, because it has ended or one of its calls would not stop. */
  isRetired = false;
  readonly #pending = new Map<number, (message: FromHost) => void>();
  #lastId = 0;
  #calls = 0;
  #isBusy = false;
  #ending: ToolOutput | undefined;

  constructor({ path, root: cwd }: Resolved<{ path: string }>) {
    const stdio: StdioOptions = ["ignore", "ignore", "pipe", "ipc"];
    this.server = new ServerProcess(process.execPath, [hostScript(), path], { cwd, stdio });
    this.server.child.on("message", (message: WithId<FromHost>) => this.#pending.get(message.id)?.(message));
    void this.server.ended.then((how) => {
      this.isRetired = true;
      this.#ending = failure(`The module's process ended: ${how}.`);
      for (const receive of this.#pending.values()) receive({ output: this.#ending });
    });
    this.loaded = this.#request({ type: "load", id: ++this.#lastId });
  }

  /** Whether a call that was sent now would start now. */
  async isFree(): Promise<boolean> {
    if (this.#isBusy || this.isRetired) return false;
    const pong = this.#request({ type: "ping", id: ++this.#lastId }).finally(() => (this.#isBusy = false));
    // A process that has no call cannot be blocked by one. The machine is slow then, so the ping gets more time.
    if (!(await within(BUSY_MS, pong)) && (this.#calls > 0 || !(await within(5 * BUSY_MS, pong)))) this.#isBusy = true;
    return !this.#isBusy && !this.isRetired;
  }

  async send(request: ToolRequest, { timeoutS, context }: SendOptions): Promise<ToolOutput> {
    const id = ++this.#lastId;
    const response = this.#request({ ...request, id }, context?.progress);
    this.#calls++;
    const inTime = await within(timeoutS * 1000, response, context?.signal);
    if (!inTime) this.#post({ type: "cancel", id });
    const isStuck = !inTime && !(await within(GRACE_MS, response));
    this.isRetired ||= isStuck;
    // The only way to stop such a call is to kill its process, so that happens once the other calls there are done.
    if (--this.#calls === 0 && this.isRetired) this.server.kill("SIGKILL");
    // Until then the call may still write, so the calls that wait for it must go on waiting.
    if (isStuck) await response;
    if (!inTime) context?.signal.throwIfAborted();
    return inTime ?? failure(`Timed out after ${timeoutS} s. It may have done part of its work.`);
  }

  #request(request: WithId<ToHost>, onProgress?: (line: string) => void): Promise<ToolOutput> {
    this.#post(request);
    return new Promise((resolve) => {
      if (this.#ending) return resolve(this.#ending);
      this.#pending.set(request.id, (message) => {
        if ("progress" in message) return onProgress?.(message.progress);
        this.#pending.delete(request.id);
        resolve(message.output);
      });
    });
  }

  #post(request: WithId<ToHost>): void {
    if (this.server.child.connected) this.server.child.send(request, () => {});
  }
}

/** The script lies beside this code, unless a program has bundled the library. It then comes from the package. */
function hostScript(): string {
  const here = import.meta.url ? fileURLToPath(import.meta.url) : __filename;
  const beside = join(dirname(here), "module-host.js");
  if (existsSync(beside)) return beside;
  return join(dirname(createRequire(here).resolve("parallel-agent/package.json")), "dist/module-host.js");
}
