import { readFileSync } from "node:fs";
import type { Agent } from "node:http";
import { HttpProxyAgent } from "http-proxy-agent";
import { HttpsProxyAgent } from "https-proxy-agent";

/** The exporter uses node:http and not `fetch`, so it reaches a proxy through an agent. */
export function proxyAgent(proxy: URL, protocol: string): Agent {
  return protocol === "https:" ? new CollectorTunnel(proxy) : new HttpProxyAgent(proxy);
}

/** An exporter that is given an agent ignores the standard variables for certificates, so the agent reads them. */
class CollectorTunnel extends HttpsProxyAgent<string> {
  override connect(
    ...[request, options]: Parameters<HttpsProxyAgent<string>["connect"]>
  ): ReturnType<HttpsProxyAgent<string>["connect"]> {
    const tls = { ca: readPem("CERTIFICATE"), cert: readPem("CLIENT_CERTIFICATE"), key: readPem("CLIENT_KEY") };
    return super.connect(request, { ...options, ...tls });
  }
}

function readPem(suffix: string): Buffer | undefined {
  const path = process.env[`OTEL_EXPORTER_OTLP_TRACES_${suffix}`] || process.env[`OTEL_EXPORTER_OTLP_${suffix}`];
  return path ? readFileSync(path) : undefined;
}
