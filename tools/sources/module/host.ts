// A tool module runs in this process, so that it cannot crash the agent or write to its screen.

import { AsyncLocalStorage } from "node:async_hooks";
import { mkdirSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import { createJiti } from "jiti";
import { success } from "../../../src/contract/call.ts";
import { attempt } from "../../../src/contract/errors.ts";
import type { Fields } from "../../../src/contract/json.ts";
import type { ToolOutput } from "../../../src/contract/tool.ts";
import { cacheFolder, PRIVATE_FOLDER } from "../../../src/workspace/folders.ts";
import * as api from "../defined/define-tool.ts";
import { describeDefinition, isDefinition, respond, type ToolRequest } from "../defined/definition.ts";
import { errorResponse } from "../defined/returned-value.ts";

/** `load` is answered with the list of tools. A `cancel` has the id of the request to stop, and gets no answer. */
export type ToHost = ToolRequest | { readonly type: "load" | "ping" | "cancel" };
export type FromHost = { readonly output: ToolOutput } | { readonly progress: string };
export type WithId<Message> = Message & { readonly id: number };

const [path = ""] = process.argv.slice(2);
const workspace = process.cwd();
const exit = process.exit.bind(process);
const send = process.send?.bind(process);
const running = new Map<number, AbortController>();
/** The id of the request that started the code which is running now, even if timers and callbacks lie between. */
const current = new AsyncLocalStorage<number>();
let definitions: Fields[] = [];

const report = (id: number, message: FromHost): void => void send?.({ ...message, id }, () => {});

/** Answers the request whose code is running, unless it has had its answer. */
function finish(output: ToolOutput): void {
  const id = current.getStore() ?? -1;
  const controller = running.get(id);
  if (!running.delete(id)) return;
  report(id, { output });
  if (output.isError) controller?.abort();
}

const fail = (error: unknown): void => void errorResponse(error).then(finish);

async function serve(request: WithId<ToHost>): Promise<ToolOutput> {
  const controller = new AbortController();
  running.set(request.id, controller);
  if (!("tool" in request)) {
    definitions = await loadDefinitions(path);
    return success(`[${definitions.map(describeDefinition).join()}]`);
  }
  const definition = definitions.find(({ name }) => name === request.tool);
  if (!definition) throw new Error(`${path} no longer has this tool.`);
  const progress = (line: string): void => report(request.id, { progress: String(line) });
  return respond(definition, request, { signal: controller.signal, workspace, progress });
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
  else if (request.type === "ping") setImmediate(report, request.id, { output: success("") });
  else current.run(request.id, () => serve(request).then(finish, fail));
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
