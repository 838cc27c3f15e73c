import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer, request } from "node:http";
import { connect } from "node:net";
import { join } from "node:path";
import { createServer as createTlsServer } from "node:tls";
import { onTestFinished } from "vitest";
import { scratch } from "./sandbox.ts";

/** Listens on loopback until the test ends, and returns the port. */
export async function listen(server) {
  const sockets = [];
  server.on("connection", (socket) => sockets.push(socket)).listen(0, "127.0.0.1");
  await once(server, "listening");
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return server.address().port;
}

export const serve = async (handler) => `http://127.0.0.1:${await listen(createServer(handler))}`;

function splice(socket, port) {
  const back = connect(Number(port), "127.0.0.1");
  for (const end of [socket, back]) end.on("error", () => {});
  socket.pipe(back).pipe(socket);
}

/** A proxy that sends every request to its port on loopback, whichever host it names. */
export async function startProxy({ login } = {}) {
  const seen = [];
  const admits = ({ method, url, headers }) => {
    seen.push(`${method} ${url}`);
    return !login || headers["proxy-authorization"] === `Basic ${btoa(login)}`;
  };
  const server = createServer((incoming, response) => {
    if (!admits(incoming)) return response.writeHead(407).end();
    const { port, pathname, search } = new URL(incoming.url);
    const { method, headers } = incoming;
    const onward = request({ host: "127.0.0.1", port, path: pathname + search, method, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(onward.on("error", () => response.destroy()));
  }).on("connect", (incoming, socket) => {
    if (!admits(incoming)) return socket.end("HTTP/1.1 407 Proxy Authentication Required\r\n\r\n");
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    splice(socket, incoming.url.split(":").at(-1));
  });
  return { seen, host: `127.0.0.1:${await listen(server)}` };
}

/** Puts TLS with a self-signed certificate in front of a server on loopback. */
export async function overTls(url) {
  const [key, cert] = ["key", "cert"].map((name) => join(scratch(), name));
  const kind = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test".split(" ");
  const names = ["-addext", "subjectAltName=IP:127.0.0.1,DNS:localhost"];
  execFileSync("openssl", [...kind, ...names, "-keyout", key, "-out", cert], { stdio: "ignore" });
  const front = { cert, connections: 0 };
  const server = createTlsServer({ key: readFileSync(key), cert: readFileSync(cert) }, (socket) => {
    front.connections++;
    splice(socket, new URL(url).port);
  });
  front.url = `https://127.0.0.1:${await listen(server)}`;
  return front;
}
