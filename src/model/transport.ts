import type { IncomingMessage } from "node:http";
import { LightHeaders } from "./headers.ts";

/**
 * The SDK's `fetch`, on node:http. The built-in one compiles a WebAssembly parser on first use, which on Node 20
 * costs more time and memory than all the rest of a short run. Redirects are not followed: the API sends none.
 */
export async function httpFetch(input: string | URL | Request, init: RequestInit = {}): Promise<Response> {
  const { method, body, signal } = init;
  if (typeof input !== "string" || (body && typeof body !== "string")) return fetch(input, init);
  const { request } = /^https:/i.test(input) ? await import("node:https") : await import("node:http");
  const incoming = await new Promise<IncomingMessage>((resolve, reject) => {
    const headers = Object.fromEntries(new LightHeaders(init.headers));
    request(input, { method, headers, signal: signal ?? undefined }, resolve)
      .on("error", reject)
      .end(body ?? undefined);
  });
  const { statusCode: status = 0, headers } = incoming;
  const text = async (): Promise<string> => Buffer.concat(await incoming.toArray()).toString();
  const json = async (): Promise<unknown> => JSON.parse(await text());
  const ok = status >= 200 && status < 300;
  // Not the stream itself, which leads to the request and its key, and which the SDK prints when it logs.
  const chunks = incoming[Symbol.asyncIterator]();
  const response = { url: input, status, ok, headers: new LightHeaders(headers), body: chunks, text, json };
  // The SDK reads no more of a response than this, and takes any async iterable for its body.
  return response as unknown as Response;
}
