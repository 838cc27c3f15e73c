// The process that a tool module runs in, so that nothing it does can reach the agent or its screen.
import { AsyncLocalStorage } from "node:async_hooks";
import { inspect } from "node:util";
import { messageOf } from "../../../src/contract/errors.ts";
import { type Exported, loadExports } from "./load.ts";
import { type Answer, LOADED, type Numbered, type Report, type Request } from "./messages.ts";

const [path = ""] = process.argv.slice(2);
const workspace = process.cwd();
const exit = process.exit.bind(process);
const send = process.send?.bind(process);
const running = new Map<number, AbortController>();
/** The request on whose behalf code runs, however many timers and callbacks lie between. */
const current = new AsyncLocalStorage<number>();
let tools: Exported[] = [];

const report = (id: number, message: Report): void => void send?.({ ...message, id }, () => {});

function answer(id: number | undefined, message: Answer): void {
  const controller = id === undefined ? undefined : running.get(id);
  if (id === undefined || !controller) return;
  running.delete(id);
  report(id, message);
  if (message.type === "error") controller.abort();
}

function fail(error: unknown): void {
  const cause = error instanceof Error && error.cause ? ` (${messageOf(error.cause)})` : "";
  const isData = typeof error === "object" && !(error instanceof Error);
  answer(current.getStore(), { type: "error", message: isData ? inspect(error) : messageOf(error) + cause });
}

function serve(id: number, work: (signal: AbortSignal) => Promise<Answer>): void {
  const controller = new AbortController();
  running.set(id, controller);
  current.run(id, () =>
    work(controller.signal)
      .then((message) => answer(id, message))
      .catch(fail),
  );
}

async function perform(request: Numbered<Request> & { type: "prepare" | "run" }, signal: AbortSignal): Promise<Answer> {
  const tool = tools.find(({ about }) => about.name === request.tool);
  if (!tool) throw new Error(`${path} no longer has this tool.`);
  if (request.type === "prepare")
    return { type: "value", value: JSON.stringify((await tool.prepare(request.input)) ?? null) };
  const progress = (line: string): void => report(request.id, { type: "progress", line: String(line) });
  const value = await tool.run(request.input, { signal, workspace, progress });
  if (value instanceof Error) throw value;
  if (value instanceof Uint8Array) return { type: "image", base64: Buffer.from(value).toString("base64") };
  return { type: "value", value: typeof value === "string" ? value : (JSON.stringify(value, plain) ?? "") };
}

// JSON would throw on the first of these, and show the others as empty.
function plain(_: string, value: unknown): unknown {
  if (typeof value === "bigint") return String(value);
  if (value instanceof Error) return { ...value, message: messageOf(value) };
  return value instanceof Map ? Object.fromEntries(value) : value instanceof Set ? [...value] : value;
}

// Each of these fails the call that caused it, and leaves the module's other calls running.
process.on("uncaughtException", fail);
process.on("unhandledRejection", fail);
process.exit = (code) => {
  const error = new Error(`The tool called process.exit(${code ?? ""}). It should return a value or throw.`);
  fail(error);
  throw error;
};
// Libraries that find a channel report to it.
process.send = undefined;
process.on("disconnect", () => exit(0));
process.on("message", (request: Numbered<Request>) => {
  if (request.type === "cancel") current.run(request.id, () => running.get(request.id)?.abort());
  // A call that came in the same read has not begun yet, and may be about to block this process.
  else if (request.type === "ping") setImmediate(report, request.id, { type: "value", value: "" });
  else serve(request.id, (signal) => perform(request, signal));
});

serve(LOADED, async () => {
  tools = await loadExports(path);
  return { type: "value", value: JSON.stringify(tools.map(({ about }) => about)) };
});
