import { setTimeout as sleep } from "node:timers/promises";
import { OTLPTraceExporter as JsonExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { OTLPTraceExporter as ProtobufExporter } from "@opentelemetry/exporter-trace-otlp-proto";
import { detectResources, envDetector, resourceFromAttributes } from "@opentelemetry/resources";
import { BasicTracerProvider, BatchSpanProcessor, type SpanExporter } from "@opentelemetry/sdk-trace-base";
import type { Listener } from "../contract/event.ts";
import { describeFault, proxyFor } from "../network/fetch.ts";
import { spanListener } from "./spans.ts";

/** With a dead collector, the exit waits this long and no longer. */
const FLUSH_MS = 1500;
/** A batch may end thousands of spans at once. */
const QUEUE = 32_768;

export interface Tracer {
  /** Each conversation that runs alongside others needs its own listener. */
  listener(conversationId: () => string): Listener;
  close(): Promise<void>;
}

/** Exports over OTLP/HTTP. The SDK reads the endpoint, the headers and the rest from the standard variables. */
export function openTracer(warn: (text: string) => void): Tracer {
  const { env } = process;
  const protocol = env.OTEL_EXPORTER_OTLP_TRACES_PROTOCOL ?? env.OTEL_EXPORTER_OTLP_PROTOCOL;
  const endpoint = env.OTEL_EXPORTER_OTLP_TRACES_ENDPOINT || env.OTEL_EXPORTER_OTLP_ENDPOINT || "";
  const proxy = URL.canParse(endpoint) ? proxyFor(new URL(endpoint)) : undefined;
  const options = proxy && {
    httpAgentOptions: async (scheme: string) => (await import("./proxy-agent.ts")).proxyAgent(proxy, scheme),
  };
  const exporter = protocol === "http/json" ? new JsonExporter(options) : new ProtobufExporter(options);
  // The SDK would say nothing of lost spans, even for a wrong token.
  let refusal: Error | undefined;
  const watched: SpanExporter = {
    export: (spans, done) =>
      exporter.export(spans, (result) => {
        refusal ??= result.error;
        done(result);
      }),
    shutdown: () => exporter.shutdown(),
  };
  const fromEnvironment = detectResources({ detectors: [envDetector] });
  const provider = new BasicTracerProvider({
    resource: resourceFromAttributes({ "service.name": "parallel-agent" }).merge(fromEnvironment),
    spanProcessors: [new BatchSpanProcessor(watched, { maxQueueSize: QUEUE, maxExportBatchSize: 2048 })],
  });
  const withContent = env.OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT?.toLowerCase() === "true";
  const tracer = provider.getTracer("parallel-agent");
  return {
    listener: (conversationId) => spanListener({ tracer, conversationId, withContent }),
    async close() {
      await Promise.race([provider.shutdown().catch(() => {}), sleep(FLUSH_MS)]);
      if (refusal) warn(`The OpenTelemetry collector did not take the spans: ${describeFault(refusal, proxy)}`);
    },
  };
}
