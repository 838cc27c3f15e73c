import { setFlagsFromString } from "node:v8";
import type { Worker } from "node:worker_threads";
import type { AgentOptions } from "../../agent/options.ts";
import type { Tracer } from "../../telemetry/tracer.ts";
import { printWarning } from "./output.ts";

/** The flags that several commands share, as commander gives them. Most have the name of the option that they set. */
export interface Flags extends Omit<AgentOptions, "tools" | "schema"> {
  readonly tools?: readonly string[];
  /** The path of the schema's file. */
  readonly schema?: string;
  readonly output?: "text" | "json" | "jsonl";
  readonly quiet?: boolean;
  readonly stdin?: boolean;
  readonly encoding?: string;
}

/** The options that these flags stand for. Unlike the library, a command reads the config unless it is told not to. */
export function optionsFrom({ tools, schema: _, project = true, ...flags }: Flags): AgentOptions {
  return { ...flags, only: tools, config: true, project, nameOption: flagFor };
}

/** The same for a command that holds conversations. It also reads the schema's file and starts telemetry. */
export async function conversationOptionsFrom(flags: Flags): Promise<AgentOptions> {
  keepHeapSmall();
  const schema =
    flags.schema === undefined ? undefined : await (await import("./schema-file.ts")).readSchema(flags.schema);
  return { ...optionsFrom(flags), schema, overview: true, tracer: await openTracer() };
}

function flagFor(option: string): string {
  return option === "only" ? "--tools" : `--${option.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
}

async function openTracer(): Promise<Tracer | undefined> {
  const { env } = process;
  const hasEndpoint = env.OTEL_EXPORTER_OTLP_ENDPOINT || env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT;
  if (!hasEndpoint || env.OTEL_SDK_DISABLED === "true" || env.OTEL_TRACES_EXPORTER === "none") return undefined;
  return (await import("../../telemetry/tracer.ts")).openTracer(printWarning);
}

const shrink = (): void => setFlagsFromString("--heap-growing-percent=30 --semi-space-growth-factor=1");
const restore = (): void => setFlagsFromString("--heap-growing-percent=0 --semi-space-growth-factor=2");
const onWorker = (worker: Worker): void => void worker.once("online", shrink);

/**
 * Left alone, V8 lets the garbage of thousands of requests or calls grow to four times what is alive, and also enlarges
 * its space for new objects. Call this early, because neither shrinks again soon.
 */
function keepHeapSmall(): void {
  shrink();
  // V8 resets the growth factor as each worker starts, and every program has one.
  process.off("worker", onWorker).on("worker", onWorker);
  // The code cache is saved at exit, and is of use only to a process with the same flags.
  process.off("exit", restore).prependListener("exit", restore);
}
