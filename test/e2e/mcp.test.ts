import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { call } from "../../fixtures/server/index.ts";
import { times } from "../support/batch.ts";
import { isRunning } from "../support/processes.ts";
import { sandbox } from "../support/sandbox.ts";

const SERVER = fileURLToPath(new URL("../../fixtures/mcp-server.mjs", import.meta.url));
const awkward = (more = {}, ...args) => ({ command: process.execPath, args: [SERVER, ...args], ...more });
const withServers = (script, mcp, more) => sandbox(script, { config: { mcp, startup_wait_s: 60, ...more } });
const offered = (request) => request.body.tools.map(({ name }) => name).filter((name) => name.includes("__"));
const logOf = (box) => (box.has("server.log") ? box.read("server.log") : "");
const pidsOf = (box) => logOf(box).match(/(?<=^pid )\d+/gm) ?? [];
const GO = ["run", "go", "--quiet"];

test("awkward names and schemas, over several pages, are offered in a form that the API accepts", async () => {
  const calls = (request) => {
    const [either, dotted, long, korean, shapeless] = request.body.tools.filter(({ name }) => name.includes("__"));
    const input = Object.fromEntries(Object.keys(dotted.input_schema.properties).map((key) => [key, "v"]));
    const plain = [long, korean, shapeless].map(({ name }) => call(name));
    return { calls: [call(either.name, { id: "1" }), call(dotted.name, input), ...plain, call(either.name)] };
  };
  const box = await withServers([calls], { s: awkward() });
  expect(await box.run(GO)).toEqual({
    code: 0,
    stdout: "done\n",
    stderr: "The MCP server s lists a tool without a name, which is left out.\n",
  });
  expect(offered(box.server.requests[0])).toHaveLength(14);
  expect(box.results()).toEqual([
    '{"id":"1"}',
    '{"filter[state]":"v","이름":"v"}',
    "long",
    "주문",
    "{}",
    expect.stringContaining('"id" is missing'),
  ]);
});

test("32 read-only calls overlap without asking, and any other tool asks", async () => {
  const box = await withServers([{ calls: [...times(32, () => call("s__meet", { of: 32 })), call("s__act")] }], {
    s: awkward(),
  });
  expect((await box.run(GO)).code).toBe(3);
  expect(box.results()).toEqual([...times(32, () => "met"), expect.stringContaining("denied")]);
});

test("a footprint from the config lets actions overlap, and a mistake in one is named", async () => {
  const tools = { act: { writes: ["thing:{on}"], each: "on" }, mete: {}, either: { reads: ["file:{nmae}"] } };
  const box = await withServers([{ calls: [call("s__act", { on: ["a", "b"], of: 2 })] }], { s: awkward({ tools }) });
  const { stderr } = await box.run([...GO, "--yes", "--deny", "s__acts"]);
  expect(JSON.parse(box.results()[0]).map(({ output }) => output)).toEqual(["met", "met"]);
  for (const part of ["Did you mean meet?", "Did you mean name?", "No tool is named s__acts"])
    expect(stderr).toContain(part);
});

test("structured results, errors, a broken image and a time-out each reach the model", async () => {
  const calls = ["structured", "refuse", "throw", "bad_image", "hang"].map((name) => call(`s__${name}`));
  const box = await withServers([{ calls }], { s: awkward({ tools: { hang: { timeout_s: 0.1 } } }) });
  await box.run(GO);
  expect(box.server.requests[1].results.map(({ text, isError }) => [text, isError])).toEqual([
    ['{"rows":2}', false],
    ["No such ticket.", true],
    [expect.stringContaining("The database is down."), true],
    [expect.stringContaining("Image left out"), false],
    [expect.stringContaining("Timed out after 0.1 s"), true],
  ]);
  expect(logOf(box)).toContain("notifications/cancelled");
});

test("a server that refuses the handshake is asked again in the protocol that has none", async () => {
  const box = await withServers([{ calls: [call("s__meet", { of: 1 })] }], { s: awkward({}, "--modern") });
  await box.run(GO);
  expect(box.results()).toEqual(["met"]);
});

test("a server that dies in mid-call fails it clearly, and the next call starts it again", async () => {
  const box = await withServers([{ calls: [call("s__die")] }, { calls: times(2, () => call("s__meet", { of: 2 })) }], {
    s: awkward(),
  });
  await box.run(GO);
  expect(box.results(1)[0]).toMatch(/was lost during this call.*exited with code 7.*out of memory/);
  expect([box.results(2), pidsOf(box).length]).toEqual([["met", "met"], 2]);
});

test("servers that cannot start cost a warning each, which shows no secret", async () => {
  const variable = (name) => `$\{${name}}`;
  const mcp = {
    missing: { command: "no-such-program" },
    unset: { url: "http://127.0.0.1:1", headers: { A: variable("UNSET") } },
    crashes: { command: "sh", args: ["-c", 'echo "bad token $T" >&2; exit 1'], env: { T: variable("TOKEN") } },
  };
  const { code, stderr } = await (await withServers([], mcp)).run(GO, { env: { TOKEN: "s3cret-value" } });
  expect([code, stderr.trim().split("\n").sort()]).toEqual([
    0,
    [
      expect.stringContaining(`exited with code 1; its stderr ends: bad token ${variable("TOKEN")}`),
      expect.stringContaining("it was not found"),
      expect.stringContaining("UNSET is not set"),
    ],
  ]);
});

test("a slow server holds up one request for a bounded time, and its tools and their changes join later ones", async () => {
  const script = (request) => {
    box.write({ go: "" });
    if (request.results[0]?.text === "grown") return "done";
    const wanted = ["s__grown", "s__grow"].find((name) => offered(request).includes(name));
    const isNews = wanted === "s__grown" || !logOf(box).includes("tools/call");
    return { calls: [wanted && isNews ? call(wanted) : call("shell", { command: "sleep 0.1" })] };
  };
  const box = await withServers(script, { s: awkward({}, "--after", "go") }, { startup_wait_s: 0.1 });
  const { code, stderr } = await box.run([...GO, "--yes"]);
  expect([code, offered(box.server.requests[0])]).toEqual([0, []]);
  expect(stderr).toContain("s is still starting after 0.1 s");
});

test.each(["exit", "SIGINT", "SIGTERM"])(
  "after %s, not even a stubborn server or its child is left running",
  async (how) => {
    const box = await withServers(how === "exit" ? [] : [{ calls: [call("s__hang")] }], {
      s: awkward({}, "--stubborn"),
    });
    const { child, done } = box.start(GO);
    if (how !== "exit") {
      await expect.poll(() => logOf(box)).toContain("tools/call hang");
      child.kill(how);
    }
    await done;
    expect(pidsOf(box)).toHaveLength(2);
    await expect.poll(() => pidsOf(box).filter(isRunning)).toEqual([]);
    if (how !== "exit") expect(logOf(box)).toContain("notifications/cancelled");
  },
);

test("a pattern matches a server's tools, and another client's spelling of a name is corrected", async () => {
  const box = await withServers([], { shop: awkward() });
  const list = (...flags) => box.run(["tools", "list", ...flags]);
  const [start, end, typo, foreign] = await Promise.all([
    list("--tools", "shop*"),
    list("--tools", "*meet"),
    list("--tools", "shel*x"),
    list("--tools", "mcp__shop__act"),
  ]);
  expect([start.stdout.match(/^shop__/gm).length, end.stdout.match(/^shop__\w+/gm)]).toEqual([14, ["shop__meet"]]);
  expect([typo.code, foreign.stderr]).toEqual([2, expect.stringContaining("Write it as shop__act.")]);
});

test("a server that is missing because the project's config was not read is explained by that", async () => {
  const files = { ".parallel-agent/config.yaml": JSON.stringify({ mcp: { s: awkward({ disabled: true }) } }) };
  const box = await sandbox([], { files });
  const list = async (...flags) => (await box.run(["mcp", "list", ...flags])).stdout;
  const untrusted = "Nothing in .parallel-agent/config.yaml is used until it is trusted. Run `parallel-agent trust`.\n";
  const [listed, ignoring, login, called] = await Promise.all([
    list(),
    list("--no-project"),
    box.run(["mcp", "login", "s"]),
    box.run(["tools", "call", "s__echo"]),
  ]);
  expect(listed).toBe(`No MCP server is loaded. ${untrusted}`);
  expect(ignoring).toBe("No MCP server is loaded. --no-project leaves out .parallel-agent/config.yaml.\n");
  expect(login.stderr).toContain(`There is no MCP server named s. ${untrusted}`);
  expect(called.stderr).toContain(`There is no tool named s__echo. ${untrusted.trim()}`);

  await box.run(["trust"]);
  expect((await box.run(["mcp", "logout", "other"])).stderr).toMatch(/There is no MCP server named other\.\n$/);
  box.write({ ".parallel-agent/config.yaml": "{}" });
  expect(await list()).toBe(`No MCP server is loaded. ${untrusted}`);
  await box.run(["trust"]);
  expect(await list()).toBe("No MCP server is configured.\n");
});
