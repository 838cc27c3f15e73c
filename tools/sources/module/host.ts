// A tool module runs in this process, so that it cannot crash the agent or write to its screen.

import { AsyncLocalStorage } from "node:async_hooks";
import { mkdirSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { createJiti } from "jiti";
import { attempt } from "../../../src/contract/errors.ts";
import type { Fields } from "../../../src/contract/json.ts";
import { cacheFolder, PRIVATE_FOLDER } from "../../../src/workspace/folders.ts";
import * as api from "../defined/define-tool.ts";
import {
  describeDefinition,
  type FromHost,
  isDefinition,
  LOADED,
  respond,
  type ToHost,
  type ToolRequest,
  type WithId,
} from "../defined/definition.ts";
import { errorResponse, type ToolResponse } from "../defined/returned-value.ts";

const [path = ""] = process.argv.slice(2);
const workspace = process.cwd();
const exit = process.exit.bind(process);
const send = process.send?.bind(process);
const running = new Map<number, AbortController>();
/** The id of the request that started the code which is running now, even if timers and callbacks lie between. */
const current = new AsyncLocalStorage<number>();
let definitions: Fields[] = [];

const report = (id: number, message: FromHost): void => void send?.({ ...message, id }, () => {});

function finish(id: number | undefined, response: ToolResponse): void {
  const controller = id === undefined ? undefined : running.get(id);
  if (id === undefined || !controller) return;
  running.delete(id);
  report(id, response);
  if (response.type === "error") controller.abort();
}

const fail = (error: unknown): void =>
  void errorResponse(error).then((response) => finish(current.getStore(), response));

function serve(id: number, work: (signal: AbortSignal) => Promise<ToolResponse>): void {
  const controller = new AbortController();
  running.set(id, controller);
  current.run(id, () => work(controller.signal).then((response) => finish(id, response), fail));
}

async function callTool(request: WithId<ToolRequest>, signal: AbortSignal): Promise<ToolResponse> {
  const definition = definitions.find(({ name }) => name === request.tool);
  if (!definition) throw new Error(`${path} no longer has this tool.`);
  const progress = (line: string): void => report(request.id, { type: "progress", line: String(line) });
  return respond(definition, request, { signal, workspace, progress });
}

// A stray error or `process.exit` fails the call that caused it, and leaves the module's other calls running.
process.on("uncaughtException", fail);
process.on("unhandledRejection", fail);
process.exit = (code) => {
  const error = new Error(`The tool called process.exit(${code ?? ""}). It should return a value or throw.`);
  fail(error);
  throw error;
};
// Some libraries send messages of their own if `process.send` exists.
process.send = undefined;
process.on("disconnect", () => exit(0));
process.on("message", (request: WithId<ToHost>) => {
  if (request.type === "cancel") current.run(request.id, () => running.get(request.id)?.abort());
  // The reply waits a moment, because a call that arrived together with the ping may be about to block this process.
  else if (request.type === "ping") setImmediate(report, request.id, { type: "value", value: "" });
  else serve(request.id, (signal) => callTool(request, signal));
});

serve(LOADED, async () => {
  definitions = await loadDefinitions(path);
  return { type: "value", value: `[${definitions.map(describeDefinition).join()}]` };
});

/** Imports a module, and returns the definitions that it exports. */
async function loadDefinitions(path: string): Promise<Fields[]> {
  const jiti = createJiti(import.meta.url, {
    virtualModules: { "parallel-agent": api },
    alias: folderOfZod(path) ? {} : { zod: folderOfZod(import.meta.url) ?? "zod" },
    fsCache: compiledFolder(),
  });
  const tools = [await jiti.import(path, { default: true })].flat();
  if (tools.every(isDefinition)) return tools;
  throw new Error("its default export must be defineTool({ …, run }), or a list of them");
}

/** Where jiti keeps compiled code. Its default is a temporary folder, which other users can read and write. */
function compiledFolder(): string | false {
  const folder = join(cacheFolder(), "modules");
  try {
    mkdirSync(folder, { recursive: true, mode: PRIVATE_FOLDER });
    return folder;
  } catch {
    return false;
  }
}

function folderOfZod(from: string): string | undefined {
  return attempt(() => dirname(createRequire(from).resolve("zod/package.json")));
}
