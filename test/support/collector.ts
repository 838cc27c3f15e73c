import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { onTestFinished } from "vitest";

/** An OTLP receiver on loopback. */
export async function collector({ answers = true, status = 200 } = {}) {
  const posts = [];
  const server = createServer(async (request, response) => {
    posts.push({ url: request.url, type: request.headers["content-type"], body: await buffer(request) });
    if (answers) response.writeHead(status).end();
  }).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => server.close().closeAllConnections());
  return { posts, env: { OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${server.address().port}` } };
}
