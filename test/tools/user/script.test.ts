import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parseConfig } from "../../../src/config/layer.ts";
import { batchTool } from "../../../tools/built-in/batch-tool.ts";
import { withEach } from "../../../tools/sources/common/source.ts";
import { scriptTool } from "../../../tools/sources/script.ts";
import { read, times, workbench, write } from "../../support/batch.ts";
import { scratch, writeAll } from "../../support/sandbox.ts";

function bench(specs, options = {}) {
  const tools = [batchTool];
  const bench = workbench({ ...options, tools });
  const described = Object.entries(specs).map(([name, spec]) => [name, { description: "d", ...spec }]);
  const text = JSON.stringify({ tools: Object.fromEntries(described) });
  const config = parseConfig(
    text,
    join(options.folder ?? bench.root, "config.yaml"),
    options.folder ? "user" : "project",
    bench.root,
  );
  for (const [name, spec] of Object.entries(config.tools)) tools.push(withEach(scriptTool(name, spec)));
  return { ...bench, text: (path) => readFileSync(join(bench.root, path), "utf8") };
}
const t = (input = {}, name = "t") => ({ name, input });
const string = { type: "string" };
const SHOW = ["printf", "<%s>"];
/** Ends only once `count` calls have begun. */
const meeting = (count) =>
  `#!/bin/sh\ntouch met.$$; until [ $(ls met.* | wc -l) -ge ${count} ]; do sleep 0.02; done; echo "$1"`;

test("a value stays one argument, whatever it holds", async () => {
  const { run } = bench({ t: { input: { a: string, b: string }, run: [...SHOW, "{a}", "x={b}"] } });
  const a = "a b; $(touch x) '\"\n{b} $& 한글";
  expect(await run(t({ a, b: "" }))).toEqual([`<${a}><x=>`]);
});

test("lists spread, absent values vanish, defaults apply, and other braces stay", async () => {
  const input = { tags: { type: "array" }, opt: { ...string, default: null }, n: { type: "integer", default: 3 } };
  const { run } = bench({
    t: { input, run: [...SHOW, "-t={tags}", "--opt={opt}", "{n}", "\\{n}", "%{code}", "{print $1}"] },
  });
  expect(await run(t({ tags: ["a", "b c"], n: null }))).toEqual(["<-t=a><-t=b c><3><{n}><%{code}><{print $1}>"]);
});

test.each([
  [["{a}"], string, "-rf", false],
  [["{a}.txt"], string, "--x", false],
  [["{a}-x"], string, "", false],
  [["{a}"], { type: "array" }, ["ok", "-x"], false],
  [["--", "{a}"], string, "-rf", true],
  [["--a={a}"], string, "-rf", true],
  [["{a}"], { type: "number" }, -5, true],
  [["{a}"], { enum: ["-v"] }, "-v", true],
])("%j of %j takes %j: %s", async (words, schema, a, isTaken) => {
  const [text] = await bench({ t: { input: { a: schema }, run: [...SHOW, ...words] } }).run(t({ a }));
  expect(text).toMatch(isTaken ? /^</ : /^! Not executed: a cannot start with "-"/);
});

test.each([
  [["sh", "-c", "echo {a}"], false],
  [["bash", "-euo", "pipefail", "-c", "echo {a}"], false],
  [["env", "A=1", "node", "-e", "console.log('{a}')"], false],
  [["./ssh", "host", "echo", "{a}"], false],
  [["sh", "-c", 'echo "$1"', "sh", "{a}"], true],
])("in %j, text that could be code is taken: %s", async (run, isTaken) => {
  const it = bench({ t: { input: { a: string }, run, reads: [] } }, { files: { ssh: '#!/bin/sh\nshift; sh -c "$*"' } });
  const [plain, code] = await it.run(t({ a: "웹-1.test" }), t({ a: "x; echo y" }));
  expect(plain).toBe("웹-1.test\n");
  expect(code).toMatch(isTaken ? "x; echo y" : "would read it as code");
});

test("the input is JSON on stdin, and invalid input runs nothing", async () => {
  const { run } = bench({
    t: { input: { n: { type: "integer", maximum: 5 } }, run: ["cat", "/dev/stdin"], reads: [] },
  });
  expect(await run(t({ n: 1 }), t({ n: 9, m: 1 }))).toEqual([
    '{"n":1}\n',
    "! Not executed: invalid input for t. n: 9 is greater than 5; m: is not allowed here. Correct it and call again.",
  ]);
});

test("a failure, a time-out and a missing program each say so", async () => {
  const { run } = bench(
    {
      a: { run: ["sh", "-c", "echo no >&2; exit 3"], reads: [] },
      b: { run: ["sleep", "600"], timeout_s: 0.1, reads: [] },
      c: { run: ["./gone.sh"], reads: [] },
      d: { run: ["./crlf.sh"], reads: [] },
    },
    { files: { "crlf.sh": "#!/bin/sh\r\necho\r\n" } },
  );
  expect(await run(t({}, "a"), t({}, "b"), t({}, "c"), t({}, "d"))).toEqual([
    "! no\nExit code 3.",
    expect.stringContaining("Timed out after 0.1 s"),
    expect.stringContaining("./gone.sh could not be started: it was not found"),
    expect.stringContaining("not CRLF"),
  ]);
});

test("a tool that names no file waits for an earlier write, and one that names some waits for its script", async () => {
  const { run } = bench(
    { t: { run: ["cat", "data"], reads: ["db:x"] }, u: { run: ["sh", "a.sh"], writes: ["file:out"] } },
    { files: { "a.sh": "echo old" } },
  );
  const results = await run(write("data", "new"), t(), write("a.sh", "echo new"), t({}, "u"));
  expect([results[1], results[3]]).toEqual(["new", "new\n"]);
});

test("a user's tool reads its own script without asking, and asks for a secret", async () => {
  const folder = scratch({ "show.sh": '#!/bin/sh\ncat "$1"' });
  const { run } = bench(
    { t: { input: { path: string }, run: ["./show.sh", "{path}"], reads: ["file:{path}"] } },
    { folder, files: { a: "A", ".env": "KEY" }, permissions: {} },
  );
  expect(await run(t({ path: "a" }), t({ path: ".env" }))).toEqual(["A", expect.stringContaining("reads a secret")]);
});

test("a project's script that changes while the agent runs asks once, and does not run if denied", async () => {
  let choice = "deny";
  const { run, root, gates } = bench(
    { t: { run: ["./a.sh"], reads: [] } },
    { files: { "a.sh": "#!/bin/sh\necho old" }, answer: () => choice },
  );
  expect(await run(t())).toEqual(["old\n"]);
  writeAll(root, { "a.sh": "#!/bin/sh\necho newer" });
  expect(await run(t(), t())).toEqual(times(2, () => expect.stringContaining("denied")));
  choice = "approve";
  expect(await run(t(), t(), t())).toEqual(times(3, () => "newer\n"));
  expect(gates.map(([{ preview }]) => preview.text)).toEqual(
    times(2, () => "a.sh has changed since this project was trusted."),
  );
});

test("each makes overlapping calls that are labelled with their values", async () => {
  const spec = { input: { host: string }, run: ["./m.sh", "{host}"], writes: ["host:{host}"], each: "host" };
  const { run, events } = bench({ t: spec }, { files: { "m.sh": meeting(2) } });
  const [list, single, empty] = await run(t({ host: ["a", "b"] }), t({ host: "c" }), t({ host: [] }));
  expect(JSON.parse(list)).toEqual([
    { host: "a", output: "a\n" },
    { host: "b", output: "b\n" },
  ]);
  expect([single, empty]).toEqual(["c\n", expect.stringContaining("the list is empty")]);
  expect(events.flatMap(({ call }) => (call?.parent ? call.summary : []))).toEqual(["a", "b"]);
});

test("a rolling restart of 40 hosts runs five at a time, keeps each host's order, stops at two failures and asks once", async () => {
  // The first five wait for each other. Of the two bad hosts, each fails only once both have begun.
  const roll = `#!/bin/sh
echo "start $1 $2" >> log
until [ $(grep -c start log) -ge 5 ]; do sleep 0.02; done
case $1 in h2[01]) until [ $(grep -c 'start h2[01] ' log) -ge 2 ]; do sleep 0.02; done; bad=1;; esac
echo "end $1 $2" >> log; exit \${bad:-0}`;
  const spec = {
    input: { host: string, step: string },
    run: ["./roll.sh", "{host}", "{step}"],
    writes: ["host:{host}"],
  };
  const it = bench(
    { t: { ...spec, concurrency: 5, max_failures: 2 } },
    { files: { "roll.sh": roll }, answer: () => "approve" },
  );
  const hosts = times(40, (index) => `h${index}`);
  const results = await it.run(...hosts.flatMap((host) => ["stop", "boot"].map((step) => t({ host, step }))));

  expect(it.gates.map((questions) => questions.length)).toEqual([80]);
  const log = it.text("log").trim().split("\n");
  let running = 0;
  expect(Math.max(...log.map((line) => (running += line.startsWith("start") ? 1 : -1)))).toBe(5);
  for (const host of hosts.slice(0, 15)) {
    const steps = log.filter((line) => line.includes(` ${host} `)).map((line) => line.replace(` ${host}`, ""));
    expect(steps).toEqual(["start stop", "end stop", "start boot", "end boot"]);
  }
  const states = it.events.flatMap(({ state }) => state?.status ?? []);
  expect(states.filter((status) => status === "failed")).toHaveLength(2);
  expect(states.slice(states.lastIndexOf("failed"))).not.toContain("running");
  expect(results[41]).toBe("! Not executed: the preceding t call failed (call 41: h20 stop).");
  expect(results.at(-2)).toContain("has reached its limit of 2 failed calls");
});

test("a rate becomes a limit, and approval overrides the default both ways", async () => {
  const specs = {
    t: { run: ["true"], approval: "never", rate: "2/10s" },
    u: { run: ["true"], reads: [], approval: "ask" },
  };
  expect(await bench(specs, { permissions: {} }).run(t(), t({}, "u"))).toEqual([
    "(no output)",
    expect.stringContaining("denied"),
  ]);
  const { limits } = scriptTool("t", { ...specs.t, description: "d", owner: "user", files: [], root: "/" });
  expect(limits.rate).toEqual({ calls: 2, perMs: 10_000 });
});

const batch = (...calls) => ({
  name: "batch_tool",
  input: { invocations: calls.map(({ name, input, raw }) => ({ name, arguments: raw ?? JSON.stringify(input) })) },
});

test("the calls of batch_tool overlap, and pass one gate as their own rows", async () => {
  const spec = { input: { host: string }, run: ["./m.sh", "{host}"], writes: ["host:{host}"] };
  const { run, gates } = bench(
    { t: spec },
    { files: { "m.sh": meeting(2) }, answer: () => ["approve", "approve", "deny"] },
  );
  const [text] = await run(batch(t({ host: "a" }), t({ host: "b" }), t({ host: "c" })));
  expect(JSON.parse(text)).toEqual([
    { tool_name: "t", output: "a\n" },
    { tool_name: "t", output: "b\n" },
    { tool_name: "t", output: expect.stringContaining("denied"), is_error: true },
  ]);
  expect(gates.map((questions) => questions.map(({ call }) => call.id))).toEqual([["c0.1", "c0.2", "c0.3"]]);
});

test.each([
  [{ name: "write_file", raw: '{"path": ' }, "arguments is not valid JSON"],
  [t({}, "nope"), "there is no tool named nope"],
  [batch(read("a")), "cannot be nested"],
])("in batch_tool, %j fails alone, and holds back only later actions", async (bad, message) => {
  const [text] = await bench({}).run(batch(write("a", "A"), bad, read("a"), write("b", "B")));
  expect(JSON.parse(text).map(({ output }) => output)).toEqual([
    "Created a.",
    expect.stringContaining(message),
    expect.stringContaining("A"),
    expect.stringContaining(`Not executed: the preceding ${bad.name} call failed (call 1.2: `),
  ]);
});
