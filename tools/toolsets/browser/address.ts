import { matchesPieces } from "../../../src/workspace/glob.ts";

/** The address of an empty tab, and the origin of any page that is not from the web. */
export const BLANK = "about:blank";

const HISTORY = ["back", "forward", "reload"] as const;
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])([:/?#]|$)/i;

export function historyMove(text: string): (typeof HISTORY)[number] | undefined {
  return HISTORY.find((move) => move === text.trim().toLowerCase());
}

/** The address as the browser will read it. Throws unless it is on the web. */
export function addressOf(text: string): string {
  const typed = text.trim().replace(/[\t\r\n]/g, "");
  if (typed === BLANK) return BLANK;
  // In `localhost:3000` the colon ends a host, not a scheme.
  const hasScheme = /^[a-z][a-z\d+.-]*:(?!\d+([/?#]|$))/i.test(typed);
  const whole = hasScheme ? typed : `${LOOPBACK.test(typed) ? "http" : "https"}://${typed}`;
  if (/^([.~]|\/(?!\/))/.test(typed) || !URL.canParse(whole))
    throw new Error(`${JSON.stringify(text)} is not a web address. Give a whole one, such as https://example.com/a.`);
  const { href, protocol } = new URL(whole);
  if (isWeb(href)) return href;
  throw new Error(`${protocol} addresses are refused. The browser opens only http: and https: pages.`);
}

export const isWeb = (url: string): boolean => /^https?:/.test(url);

export function originOf(url: string): string {
  const origin = URL.canParse(url) ? new URL(url).origin : "";
  // `example.com.` is the same host, and must not slip past a rule.
  return isWeb(origin) ? origin.replace(/\.+(?=(:\d+)?$)/, "") : BLANK;
}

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
