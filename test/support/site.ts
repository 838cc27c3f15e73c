import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { onTestFinished } from "vitest";

/** A web site on loopback. A page is HTML or a handler, and `pages` may be filled in later. */
export async function site(pages = {}) {
  const hits = [];
  const server = createServer(async (request, response) => {
    const { pathname } = new URL(request.url, "http://site");
    if (pathname !== "/favicon.ico") hits.push({ method: request.method, url: request.url, body: await text(request) });
    const page = pages[pathname] ?? `<title>${pathname}</title>This is ${pathname}`;
    response.setHeader("content-type", "text/html; charset=utf-8");
    if (typeof page === "function") page(response, request);
    else response.end(`<!doctype html>${page}`);
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => {
    server.closeAllConnections();
    server.close();
  });
  return { url: `http://127.0.0.1:${server.address().port}`, pages, hits, paths: () => hits.map(({ url }) => url) };
}

export const redirect = (location) => (response) => response.writeHead(302, { location }).end();
