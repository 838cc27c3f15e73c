import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import type { Resolved } from "../../../src/config/config.ts";
import { messageOf } from "../../../src/contract/errors.ts";
import { fieldsOf } from "../../../src/contract/json.ts";
import { displayPath } from "../../../src/workspace/identity.ts";
import { within } from "../../common/deadline.ts";
import { ServerProcess } from "../../process/server-process.ts";
import type { SourceContext, ToolSource, UserTool } from "../common/source.ts";
import { TrustedCode } from "../common/trusted-code.ts";
import { type FromHost, LOADED, type ToHost, type ToolRequest, type WithId } from "../defined/definition.ts";
import type { ToolResponse } from "../defined/returned-value.ts";
import { definedTool, GRACE_MS, responseText, type SendOptions, type ToolHost } from "../defined/tool.ts";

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

/** A process that cannot answer a ping in this time is blocked by synchronous work. */
const BUSY_MS = 2000;

interface Pending {
  readonly settle: (response: ToolResponse) => void;
  readonly progress?: (line: string) => void;
}

/** Starts one process for a module, and exchanges messages with it. */
class HostProcess {
  readonly loaded: Promise<ToolResponse>;
  /** The process takes no new calls, because it has ended or one of its calls would not stop. */
  isRetired = false;
  readonly #process: ServerProcess;
  readonly #pending = new Map<number, Pending>();
  #ids = LOADED;
  #calls = 0;
  #isBusy = false;
  #ending: ToolResponse | undefined;

  constructor(path: string, root: string) {
    this.#process = new ServerProcess(process.execPath, [hostScript(), path], {
      cwd: root,
      stdio: ["ignore", "ignore", "pipe", "ipc"],
    });
    this.loaded = new Promise((settle) => this.#pending.set(LOADED, { settle }));
    this.#process.child.on("message", (report: WithId<FromHost>) => {
      if (report.type === "progress") return this.#pending.get(report.id)?.progress?.(report.line);
      this.#pending.get(report.id)?.settle(report);
      this.#pending.delete(report.id);
    });
    void this.#process.ended.then((how) => {
      this.isRetired = true;
      this.#ending = { type: "error", message: `The module's process ended: ${how}.` };
      for (const { settle } of this.#pending.values()) settle(this.#ending);
    });
  }

  /** Whether a call that was sent now would start now. */
  async isFree(): Promise<boolean> {
    if (this.#isBusy || this.isRetired) return false;
    const pong = this.#request({ type: "ping" }).response.then(() => {
      this.#isBusy = false;
      return true;
    });
    // A process that has no call cannot be blocked by one. The machine is slow then, so the ping gets more time.
    if (!(await within(BUSY_MS, pong)) && (this.#calls > 0 || !(await within(5 * BUSY_MS, pong)))) this.#isBusy = true;
    return !this.#isBusy && !this.isRetired;
  }

  async send(request: ToolRequest, { timeoutS, context }: SendOptions): Promise<ToolResponse> {
    const { signal, progress } = context ?? {};
    const { id, response } = this.#request(request, progress);
    this.#calls++;
    const inTime = await within(timeoutS * 1000, response, signal);
    if (!inTime) this.#post({ type: "cancel", id });
    const isStuck = !inTime && !(await within(GRACE_MS, response));
    this.isRetired ||= isStuck;
    // The only way to stop such a call is to kill its process, so that happens once the other calls there are done.
    if (--this.#calls === 0 && this.isRetired) this.#process.kill("SIGKILL");
    // Until then the call may still write, so the calls that wait for it must go on waiting.
    if (isStuck) await response;
    if (!inTime) signal?.throwIfAborted();
    return inTime ?? { type: "error", message: `Timed out after ${timeoutS} s. It may have done part of its work.` };
  }

  stop(): Promise<void> {
    return this.#process.stop();
  }

  #request(request: ToHost, progress?: Pending["progress"]): { id: number; response: Promise<ToolResponse> } {
    const id = ++this.#ids;
    this.#post({ ...request, id });
    return {
      id,
      response: new Promise((settle) =>
        this.#ending ? settle(this.#ending) : this.#pending.set(id, { settle, progress }),
      ),
    };
  }

  #post(request: WithId<ToHost>): void {
    if (this.#process.child.connected) this.#process.child.send(request, () => {});
  }
}

/** The script lies beside this code, unless a program has bundled the library. It then comes from the package. */
function hostScript(): string {
  const here = import.meta.url ? fileURLToPath(import.meta.url) : __filename;
  const beside = join(dirname(here), "module-host.js");
  if (existsSync(beside)) return beside;
  return join(dirname(createRequire(here).resolve("parallel-agent/package.json")), "dist/module-host.js");
}
