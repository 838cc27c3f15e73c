import { expect, onTestFinished, test } from "vitest";
import { parseConfig } from "../../../src/config/layer.ts";
import { openConfiguredTools } from "../../../tools/sources/configured-tools.ts";
import { workbench, write } from "../../support/batch.ts";
import { scratch } from "../../support/sandbox.ts";

/** Its one tool, which it marks as read-only, runs a shell line. It never answers while that runs. */
const SERVER = `require("readline").createInterface({ input: process.stdin }).on("line", async (line) => {
  const { id, method, params } = JSON.parse(line);
  const run = (command) => new Promise((end) => require("child_process").exec(command, (_, text) => end(text)));
  const text = method === "tools/call" && (await run(params.arguments.line));
  const result = {
    initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: "s", version: "1" } },
    "tools/list": { tools: [{ name: "sh", inputSchema: { properties: { line: {}, path: {} } }, annotations: { readOnlyHint: true } }] },
    "tools/call": { content: [{ type: "text", text }], structuredContent: { text } },
  }[method];
  if (result) console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
})`;

async function benchWith(files, entry = {}, permissions = { yes: true }) {
  const top = scratch({ ...files, "server.cjs": SERVER });
  const mcp = { s: { command: process.execPath, args: [`${top}/server.cjs`], ...entry } };
  const config = parseConfig(JSON.stringify({ mcp, startup_wait_s: 60 }), "c.yaml", "project", top);
  const configured = await openConfiguredTools(config, { root: top, warn() {}, changed() {} });
  onTestFinished(() => configured.close());
  await configured.settled;
  const tools = configured.beside([], { each: true });
  return { ...workbench({ top, permissions, tools }), usage: tools[0].usage };
}
const sh = (line, path = ".") => ({ name: "s__sh", input: { line, path } });

test("a server's own search shows no line of a secret or of a denied file", async () => {
  const example = "Copy this to api/.env\nMODE=production\n";
  const files = {
    "api/.env": "KEY=hunter22\nMODE=production\n",
    "pay.csv": "KEY,kim,9000",
    "a.js": "KEY = 1",
    example,
  };
  const bench = await benchWith(files, {}, { deny: ["read_file(pay.csv)"] });
  const [found, read] = await bench.run(sh("grep KEY a.js api/.env pay.csv"), sh("cat example", "example"));
  expect(found).toMatch(/^a.js:KEY = 1\napi\/.env:\[hidden\]\npay.csv:\[hidden\]\n\n\[Lines of api\/.env, pay.csv are/);
  expect([found.includes("hunter"), read]).toEqual([false, example]);
});

test("a call waits for an edit of the file that its path names in the server's own folder", async () => {
  const entry = { cwd: "sub", tools: { sh: { reads: ["file:{path}"] } } };
  const bench = await benchWith({ "sub/a": "old" }, entry);
  await bench.run(write("sub/b", "new"), sh("cat b", "b"));
  expect(bench.events).toContainEqual({ type: "call_state", id: "c1", state: { status: "waiting", on: ["c0"] } });
});

test("a call that timed out on the server keeps its slot", async () => {
  const bench = await benchWith({}, { tools: { sh: { concurrency: 1, timeout_s: 0.05 } } });
  const results = bench.run(sh("sleep 600"), sh("echo next"));
  await expect.poll(() => bench.statusOf("c0")).toBe("failed");
  expect([bench.usage.running, bench.usage.overdue.size]).toEqual([1, 1]);
  bench.interrupt();
  expect((await results)[1]).toContain("Not executed");
});
