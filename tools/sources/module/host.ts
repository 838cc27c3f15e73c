// A tool module runs in this process, so that it cannot crash the agent or write to its screen.
import { AsyncLocalStorage } from "node:async_hooks";
import type { Fields } from "../../../src/contract/json.ts";
import {
  describeDefinition,
  errorResponse,
  respond,
  type ToolRequest,
  type ToolResponse,
} from "../defined/definition.ts";
import { loadDefinitions } from "./load.ts";
import { type FromHost, LOADED, type ToHost, type WithId } from "./messages.ts";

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

const fail = (error: unknown): void => finish(current.getStore(), errorResponse(error));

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
