// A minimal MCP server on stdio, with one read-only tool that takes half a second.
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";

const lookup = {
  name: "lookup",
  description: "Returns the value that is stored under a key.",
  inputSchema: { type: "object", properties: { key: { type: "string" } }, required: ["key"] },
  annotations: { readOnlyHint: true },
};

const methods = {
  initialize: ({ protocolVersion }) => ({
    protocolVersion,
    capabilities: { tools: {} },
    serverInfo: { name: "bench", version: "1" },
  }),
  ping: () => ({}),
  "tools/list": () => ({ tools: [lookup] }),
  "tools/call": ({ arguments: { key } }) => sleep(500, { content: [{ type: "text", text: `value of ${key}` }] }),
};

createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, method, params } = JSON.parse(line);
  if (id === undefined) return;
  const answer = Object.hasOwn(methods, method)
    ? { result: await methods[method](params) }
    : { error: { code: -32601, message: "Method not found" } };
  process.stdout.write(`${JSON.stringify({ jsonrpc: "2.0", id, ...answer })}\n`);
});
