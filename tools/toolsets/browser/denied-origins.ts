import { matchesPieces } from "../../../src/workspace/glob.ts";

const DEFAULT_PORTS = { http: "80", https: "443" };

/**
 * Chromium flags that make the denied hosts unreachable. They cover the connections that the guard is never shown,
 * such as WebSockets. The resolver knows only hosts and ports, so a denied port is closed to both schemes.
 */
export function resolverFlags(patterns: readonly string[]): string[] {
  const rules = patterns.flatMap(addressesOf).map((address) => `MAP ${address} ~NOTFOUND`);
  return rules.length > 0 ? [`--host-resolver-rules=${rules.join(",")}`] : [];
}

/** A proxy would resolve the denied hosts itself, so they go past it. */
export const noProxyFor = (patterns: readonly string[]): string =>
  [process.env.no_proxy ?? process.env.NO_PROXY ?? [], ...patterns.map(addressesOf)].flat().join();

function addressesOf(pattern: string): string[] {
  const [, scheme = "*", host = "", port] = /^(?:(.*):\/\/)?(.*?)(?::([\d*]+))?$/.exec(pattern) ?? [];
  // A star at the end of a host also covers every port. `http://*` is about the scheme, and must leave HTTPS open.
  const anyPort = host.endsWith("*") && (host !== "*" || scheme.includes("*"));
  const defaults = Object.entries(DEFAULT_PORTS).flatMap(([name, number]) =>
    matchesPieces(scheme.split("*"), name) ? number : [],
  );
  const ports = port ? [port] : anyPort ? ["*"] : defaults;
  // `example.com.` is the same host.
  return ports.flatMap((number) => [`${host}:${number}`, `${host}.:${number}`]);
}
