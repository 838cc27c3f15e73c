// The worker thread that holds one program's QuickJS machine. It is built into one string, with the engine inside it.
import { parentPort, workerData } from "node:worker_threads";
import { JSException, type JSValueHandle, QuickJS, type QuickJSOptions } from "quickjs-wasi";
import wasm from "quickjs-wasi/quickjs.wasm";
import { messageOf } from "../../contract/errors.ts";
import { quoteLongIntegers } from "../../contract/json.ts";
import { guest } from "./guest.ts";
import { type Delivery, type ProgramEvent, type Request, type Step, tooSlow, type WorkerData } from "./messages.ts";

/** The global that holds the guest's functions, so that a copy of the machine can find them. */
const GUEST = "__guest";
const { limits, snapshot }: WorkerData = workerData;

const used = { computeMs: 0, calls: 0, output: 0, inputs: 0 };
/** The errors that no code has been given yet, by the identity of their promise. */
const unhandled = new Map<number, { promise: JSValueHandle; reason: JSValueHandle }>();
let events: ProgramEvent[] = [];
let stopped: string | undefined;
let hasThrown = false;
let now = Date.now();
let stepBegan = 0;

function take(event: ProgramEvent): void {
  if (event.type === "call") {
    used.calls++;
    used.inputs += event.input?.length ?? 0;
  } else if (event.type !== "saw-failure") used.output += event.text.length + 1;
  const millions = (count: number): string => `${count / 1e6} million characters`;
  if (used.calls > limits.calls) stopped ??= `it made more than ${limits.calls} calls`;
  if (used.inputs > limits.inputs) stopped ??= `its calls' inputs passed ${millions(limits.inputs)}`;
  if (used.output > limits.output) stopped ??= `it logged and returned more than ${millions(limits.output)}`;
  hasThrown ||= event.type === "throw";
  if (!stopped) events.push(event);
}

function localize(method: string, value: number): string {
  if (method === "number") return value.toLocaleString();
  const isPart = method === "toLocaleDateString" || method === "toLocaleTimeString";
  return new Date(value)[isPart ? method : "toLocaleString"]();
}

function answer(name = "", text = "", other = "", flag = ""): string {
  if (name === "quoteLongIntegers") return quoteLongIntegers(text);
  if (name === "compare") return String(text.localeCompare(other));
  if (name === "localize") return localize(text, Number(other));
  if (name === "call") take({ type: name, name: text, input: other || undefined, followsGuess: flag === "true" });
  else if (name === "saw-failure") take({ type: name, index: Number(text) });
  else if (name === "log" || name === "return" || name === "throw") take({ type: name, text });
  return "";
}

const options: QuickJSOptions = {
  wasm,
  memoryLimit: limits.memoryBytes,
  interruptHandler() {
    if (used.computeMs + performance.now() - stepBegan > limits.computeMs) stopped ??= tooSlow(limits);
    return stopped !== undefined;
  },
  onUnhandledRejection(promise, reason, isHandled) {
    const { identity } = promise;
    for (const handle of Object.values(unhandled.get(identity) ?? {})) handle.dispose();
    if (isHandled) unhandled.delete(identity);
    else unhandled.set(identity, { promise: promise.dup(), reason: reason.dup() });
  },
  wasi: (memory) => ({
    clock_time_get(_clock: number, _precision: bigint, result: number) {
      new DataView(memory.buffer).setBigUint64(result, BigInt(now) * 1_000_000n, true);
      return 0;
    },
  }),
};

async function openMachine(): Promise<QuickJS> {
  const vm = await (snapshot ? QuickJS.restore(snapshot, options) : QuickJS.create(options));
  const host = (...texts: JSValueHandle[]): JSValueHandle => vm.newString(answer(...texts.map(String)));
  stepBegan = performance.now();
  if (snapshot) vm.registerHostCallback("host", host);
  else {
    const functions = vm.callFunction(vm.evalCode(`(${guest})`), vm.undefined, vm.newFunction("host", host));
    vm.defineProp(vm.global, GUEST, functions);
  }
  return vm;
}

function callGuest(vm: QuickJS, name: keyof ReturnType<typeof guest>, ...args: (string | JSValueHandle)[]): string {
  // A scope would also dispose of the handles that `onUnhandledRejection` keeps during the call.
  const handles = args.map((arg) => (typeof arg === "string" ? vm.newString(arg) : arg.dup()));
  const method = vm.global.getProp(GUEST).consume((functions) => functions.getProp(name));
  const result = vm.callFunction(method, vm.undefined, ...handles).consume(String);
  for (const handle of [method, ...handles]) handle.dispose();
  return result;
}

function start(vm: QuickJS, code: string, tools: readonly string[]): void {
  callGuest(vm, "prepare", JSON.stringify(tools));
  // The wrapper shares the first line, so that line numbers stay those of the code.
  callGuest(vm, "watch", vm.evalCode(`(async () => {${code}\n})()`, "program"));
  vm.executePendingJobs();
}

/** The program runs as far as it can after each answer, so that it does the same however the answers are grouped. */
function deliver(vm: QuickJS, { kind, body }: Delivery): void {
  if (stopped || hasThrown) return;
  callGuest(vm, "deliver", kind, body);
  vm.executePendingJobs();
}

/** What reaches the worker is a syntax error, or an error that a program cannot catch. */
function noteError(vm: QuickJS, error: unknown): void {
  const message = messageOf(error);
  if (message.includes("out of memory")) stopped ??= `it needed more than ${limits.memoryBytes / 2 ** 20} MB of memory`;
  if (!(error instanceof JSException)) stopped ??= `its engine failed: ${message}`;
  else if (!stopped) take({ type: "throw", text: callGuest(vm, "describe", error.handle) });
}

function step(vm: QuickJS, request: Request): Step {
  if (request.type === "snapshot") return { events: [], computedMs: used.computeMs, snapshot: vm.snapshot() };
  events = [];
  now = request.now;
  stepBegan = performance.now();
  let firstUnhandled: string | undefined;
  try {
    if (request.type === "start") start(vm, request.code, request.tools);
    else for (const delivery of request.deliveries) deliver(vm, delivery);
    const [first] = unhandled.values();
    if (first && !stopped) firstUnhandled = callGuest(vm, "describe", first.reason);
  } catch (error) {
    noteError(vm, error);
  }
  used.computeMs += performance.now() - stepBegan;
  return { events, stopped, unhandled: firstUnhandled, computedMs: used.computeMs };
}

void openMachine().then((vm) => {
  parentPort?.on("message", (request: Request) => parentPort?.postMessage(step(vm, request)));
  parentPort?.postMessage({ events: [], computedMs: 0 } satisfies Step);
});
