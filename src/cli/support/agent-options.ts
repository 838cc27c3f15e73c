import type { AgentOptions } from "../../agent/options.ts";
import type { Tracer } from "../../telemetry/tracer.ts";
import type { Flags } from "./flags.ts";
import { keepHeapSmallBesideWorkers } from "./heap.ts";
import { printWarning } from "./notices.ts";

/** The options that these flags stand for. Unlike the library, a command reads the config unless it is told not to. */
export function optionsFrom({ tools, schema: _, project = true, ...flags }: Flags): AgentOptions {
  return { ...flags, only: tools, config: true, project, nameOption: flagFor };
}

/** The same for a command that holds conversations. It also reads the schema's file and starts telemetry. */
export async function conversationOptionsFrom(flags: Flags): Promise<AgentOptions> {
  keepHeapSmallBesideWorkers();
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
