import type { IncomingMessage } from "node:http";
import { Readable } from "node:stream";

/**
 * The SDK's `fetch`, on node:http. The built-in one compiles a WebAssembly parser on first use, which on Node 20
 * costs more time and memory than all the rest of a short run. Redirects are not followed: the API sends none.
 */
export async function httpFetch(input: string | URL | Request, init: RequestInit = {}): Promise<Response> {
  const { method, body, signal } = init;
  if (input instanceof Request || (body && typeof body !== "string")) return fetch(input, init);
  const url = new URL(input);
  const { request } = url.protocol === "https:" ? await import("node:https") : await import("node:http");
  const incoming = await new Promise<IncomingMessage>((resolve, reject) => {
    const headers = Object.fromEntries(new Headers(init.headers));
    request(url, { method, headers, signal: signal ?? undefined }, resolve)
      .on("error", reject)
      .end(body ?? undefined);
  });
  const headers = Object.entries(incoming.headersDistinct).map(([name, values = []]): [string, string] => [
    name,
    values.join(", "),
  ]);
  const status = incoming.statusCode;
  return new Response(status === 204 || status === 304 ? null : Readable.toWeb(incoming), { status, headers });
}
