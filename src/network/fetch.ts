import { BlockList, isIP } from "node:net";
import type { Dispatcher } from "undici";
import { codeOf, messageOf, UsageError } from "../contract/errors.ts";

/** No connection could be made. It is a `TypeError`, as the failures of `fetch` are, and its message has the cause. */
export class NetworkError extends TypeError {}

/** Each caller has a time limit of its own. The default here would cut a stream that is silent for five minutes. */
const NO_TIMEOUTS = { headersTimeout: 0, bodyTimeout: 0 };

let router: Promise<Dispatcher> | undefined;

/** The platform's `fetch`, through the proxy that `HTTPS_PROXY`, `HTTP_PROXY` and `NO_PROXY` choose. */
export async function proxyFetch(input: string | URL | Request, init: RequestInit = {}): Promise<Response> {
  const proxy = proxyFor(new URL(input instanceof Request ? input.url : input));
  // Node's types describe the dispatcher of one version of undici, but its `fetch` takes those of the others too.
  const options: object = { ...init, dispatcher: await proxyDispatcher() };
  try {
    return await fetch(input, options);
  } catch (error) {
    if (!(error instanceof TypeError) || !error.cause) throw error;
    throw new NetworkError(describeFault(error, proxy), { cause: error.cause });
  }
}

/** The `dispatcher` option that gives the same routes to a library that calls `fetch` by itself. */
export function proxyDispatcher(): Promise<Dispatcher> {
  router ??= openRouter();
  return router;
}

/** The proxy is chosen for each request that the dispatcher sends, because a redirect may lead to another host. */
async function openRouter(): Promise<Dispatcher> {
  // undici is CommonJS. In the library's bundle, import() gives only the default export of such a package.
  const { Agent, Pool, ProxyAgent } = (await import("undici")).default;
  const openPool = (origin: string | URL, options?: object): Dispatcher =>
    new Pool(origin, { ...options, ...NO_TIMEOUTS });
  const factory = (origin: string | URL): Dispatcher => {
    const proxy = proxyFor(new URL(origin));
    // Plain HTTP is sent to the proxy as it is, because most proxies open tunnels only to port 443.
    return proxy ? new ProxyAgent({ uri: proxy.href, proxyTunnel: false, factory: openPool }) : openPool(origin);
  };
  return new Agent({ factory });
}

/** Loads the code that the first request needs, for a caller that has to wait for other processes anyway. */
export async function warmUpFetch(): Promise<void> {
  // Node loads its `fetch` together with this class.
  new Headers();
  await proxyDispatcher();
}

/**
 * Returns the proxy that the environment names for this address, by curl's rules. Loopback is exempt only if
 * `NO_PROXY` says so. The choice is made here because `fetch` and the telemetry exporter connect through different
 * libraries, and must agree.
 */
export function proxyFor(url: URL, env: NodeJS.ProcessEnv = process.env): URL | undefined {
  const lowerCase = url.protocol === "https:" ? "https_proxy" : "http_proxy";
  const name = env[lowerCase] ? lowerCase : lowerCase.toUpperCase();
  const value = env[name]?.trim();
  const exemptions = (env.no_proxy || env.NO_PROXY || "").toLowerCase().split(/[\s,]+/);
  if (!value || exemptions.some((entry) => entry && exempts(entry, url))) return undefined;
  const address = value.includes("://") ? value : `http://${value}`;
  // A raw `/`, `?` or `#` ends the host early, so the start of a password would be taken for the proxy's address.
  const hasRawPassword = /:\/\/.*[/?#].*@/.test(address);
  if (/^https?:/i.test(address) && !hasRawPassword && URL.canParse(address)) return new URL(address);
  // The value is not shown, because it may hold a password.
  throw new UsageError(
    `${name} is not an http:// or https:// address. Write it as http://USER:PASSWORD@HOST:PORT, with the password percent-encoded`,
  );
}

/** An entry is `*`, a domain with its subdomains, an IP address or a CIDR range. It may end in a port. */
function exempts(entry: string, url: URL): boolean {
  if (entry === "*") return true;
  const [, pattern = entry, port] = /^(\[.*\]|[^:]*):(\d+)$/.exec(entry) ?? [];
  if (port && port !== (url.port || (url.protocol === "https:" ? "443" : "80"))) return false;
  const host = bareHost(url.hostname);
  if (isIP(host)) return isInRange(host, bareHost(pattern));
  return `.${host}`.endsWith(`.${bareHost(pattern).replace(/^\*?\./, "")}`);
}

function isInRange(address: string, range: string): boolean {
  const version = isIP(address);
  const [family, maxBits] = version === 4 ? (["ipv4", 32] as const) : (["ipv6", 128] as const);
  const [, network = "", bits = maxBits] = /^([^/]*)(?:\/(\d+))?$/.exec(range) ?? [];
  if (isIP(network) !== version || Number(bits) > maxBits) return false;
  const subnet = new BlockList();
  subnet.addSubnet(network, Number(bits), family);
  return subnet.check(address, family);
}

/** Removes the brackets of an IPv6 address, and the dot that may end a domain. */
const bareHost = (host: string): string => host.replace(/^\[|[\].]$/g, "");

/** Node's codes for a certificate that is self-signed, expired, for another host, or from an unknown authority. */
const CERTIFICATE_CODE = /CERT|UNABLE_TO_VERIFY_LEAF_SIGNATURE/;

/** Lists an error and its causes. `fetch` hides what happened behind "fetch failed", so the last one says the most. */
export function causesOf(error: unknown): unknown[] {
  const chain = new Set([error]);
  for (const link of chain) if (link instanceof Error && link.cause) chain.add(link.cause);
  return [...chain];
}

export function isCertificateFault(error: unknown): boolean {
  return causesOf(error).some((cause) => CERTIFICATE_CODE.test(codeOf(cause) ?? ""));
}

/** Says why a connection failed, without a full stop. For a certificate, it also says how to trust one. */
export function describeFault(error: unknown, proxy?: URL): string {
  const root = causesOf(error).at(-1);
  const [message, code] = [messageOf(root), codeOf(root)];
  if (message === "bad port") return "that port is on the Fetch standard's list of blocked ports; use another";
  const reason = code && !message.includes(code) && !code.startsWith("UND_") ? `${message} (${code})`.trim() : message;
  const route = proxy ? `, through the proxy ${proxy.host}` : "";
  const advice = isCertificateFault(error)
    ? ". If your network has its own certificate authority, set NODE_EXTRA_CA_CERTS to the path of its PEM file"
    : "";
  return `${reason}${route}${advice}`;
}
