import { BlockList, isIP } from "node:net";
import { UsageError } from "../contract/errors.ts";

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
