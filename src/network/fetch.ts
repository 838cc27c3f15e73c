import type { Dispatcher } from "undici";
import { describeFault } from "./faults.ts";
import { proxyFor } from "./proxy.ts";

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

/** Loads the code that the first request needs, for a caller that has to wait for other processes anyway. */
export async function warmUpFetch(): Promise<void> {
  // Node loads its `fetch` together with this class.
  new Headers();
  await proxyDispatcher();
}

/** The proxy is chosen for each request that the dispatcher sends, because a redirect may lead to another host. */
async function openRouter(): Promise<Dispatcher> {
  // undici is CommonJS. In the library's bundle, import() gives only the default export of such a package.
  const { Agent, Pool, ProxyAgent } = (await import("undici")).default;
  const openPool = (origin: string | URL, options?: object): Dispatcher =>
    new Pool(origin, { ...options, ...NO_TIMEOUTS });
  return new Agent({
    factory(origin) {
      const proxy = proxyFor(new URL(origin));
      // Plain HTTP is sent to the proxy as it is, because most proxies open tunnels only to port 443.
      return proxy ? new ProxyAgent({ uri: proxy.href, proxyTunnel: false, factory: openPool }) : openPool(origin);
    },
  });
}
