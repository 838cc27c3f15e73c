import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:http";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test, vi } from "vitest";
import { call } from "../../fixtures/server/index.ts";
import { sandbox } from "../support/sandbox.ts";
import { agentIn } from "../support/talk.ts";

const inRepo = (path) => fileURLToPath(new URL(`../../${path}`, import.meta.url));
const reference = (name) => inRepo(`node_modules/@modelcontextprotocol/server-${name}/dist/index.js`);
const withServer = (script, s) => sandbox(script, { config: { mcp: { s }, startup_wait_s: 60 } });
const eventsIn = (text) =>
  text
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));

async function everythingOverHttp() {
  const args = ["--require", inRepo("fixtures/loopback-only.cjs"), reference("everything"), "streamableHttp"];
  const child = spawn(process.execPath, args, { env: {}, stdio: ["ignore", "pipe", "ignore"] });
  onTestFinished(() => child.kill("SIGKILL"));
  let said = "";
  child.stdout.on("data", (text) => (said += text));
  await expect.poll(() => said).toMatch(/port \d+\n/);
  return { child, url: `http://127.0.0.1:${/port (\d+)/.exec(said)[1]}/mcp` };
}

test("through server-filesystem, writes to one file keep their order while writes to others overlap", async () => {
  const write = (path, content, id) => ({ ...call("s__write_file", { path, content }), id });
  const calls = [
    write("a", "1", "first"),
    write("./a", "2", "second"),
    write("b", "3", "other"),
    call("s__read_text_file", { path: "a" }),
  ];
  const tools = { write_file: { writes: ["file:{path}"] }, read_text_file: { reads: ["file:{path}"] } };
  const args = [inRepo("fixtures/gather-calls.mjs"), "2", process.execPath, reference("filesystem"), "."];
  const box = await withServer([{ calls }], { command: process.execPath, args, tools });
  const { stdout, stderr } = await box.run(["run", "go", "--yes", "--quiet", "--no-save", "--output", "jsonl"]);
  const steps = eventsIn(stdout).map(({ id, status }) => `${id} ${status}`);
  const at = (step) => steps.indexOf(step);
  expect(at("other running")).toBeGreaterThan(0);
  expect(at("other running")).toBeLessThan(at("first done"));
  expect(at("first running")).toBeLessThan(at("other done"));
  expect(at("first done")).toBeLessThan(at("second running"));
  expect([box.read("a"), box.read("b"), box.results()[3], stderr]).toEqual(["2", "3", "2", ""]);
});

test.each(["stdio", "HTTP"])(
  "server-everything over %s gives text, images, structured results and resources",
  async (how) => {
    const server =
      how === "stdio"
        ? { command: process.execPath, args: [reference("everything")] }
        : { url: (await everythingOverHttp()).url };
    const calls = [
      call("s__echo", { message: "안녕" }),
      call("s__get-tiny-image"),
      call("s__get-structured-content", { location: "Chicago" }),
      call("s__get-resource-reference"),
      call("s__get-env"),
    ];
    const box = await withServer([{ calls }], server);
    const { code, stderr } = await box.run(["run", "go", "--quiet"]);
    expect([code, stderr]).toEqual([0, ""]);
    const [echo, image, structured, resource, env] = box.server.requests[1].results;
    expect(echo.text).toBe("Echo: 안녕");
    expect(image.block.content.map(({ type }) => type)).toContain("image");
    expect(JSON.parse(structured.text)).toHaveProperty("temperature");
    expect(resource.text).toContain("[Resource demo://");
    if (how === "stdio")
      expect(Object.keys(JSON.parse(env.text)).filter((name) => /^(HOME|ANTHROPIC.*)$/.test(name))).toEqual(["HOME"]);
  },
);

test("an HTTP server that dies in mid-call fails the call without waiting for its time-out", async () => {
  const { child, url } = await everythingOverHttp();
  const calls = [call("s__trigger-long-running-operation", { duration: 600, steps: 6000 })];
  const box = await withServer([{ calls }], { url });
  vi.stubEnv("XDG_CONFIG_HOME", `${box.home}/.config`);
  const agent = await agentIn(box, { config: true });
  // Progress shows that the server has begun its answer.
  agent.subscribe(({ type }) => type === "call_progress" && child.kill("SIGKILL"));
  await agent.send("go").finally(() => agent.close());
  expect(box.results()[0]).toContain("was lost during this call");
});

test("headers carry their variables, and a refusal is named with its status", async () => {
  const seen = [];
  const server = createServer((request, response) => {
    seen.push(request.headers.authorization);
    response.writeHead(401).end("no");
  }).listen(0, "127.0.0.1");
  onTestFinished(() => server.close());
  await once(server, "listening");
  const box = await withServer([], {
    url: `http://127.0.0.1:${server.address().port}`,
    headers: { Authorization: `Bearer $\{TOKEN}` },
  });
  const { stderr } = await box.run(["run", "go"], { env: { TOKEN: "abc" } });
  expect([seen, stderr]).toEqual([["Bearer abc"], expect.stringContaining("HTTP 401")]);
});
