import { fork, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test } from "vitest";
import { call } from "../../fixtures/server/index.ts";
import { isRunning } from "../support/processes.ts";
import { sandbox, scratch } from "../support/sandbox.ts";

const REPO = fileURLToPath(new URL("../..", import.meta.url));

/** Each batch of calls is one reply. */
async function withModules(files, batches, config = {}) {
  const folder = scratch(files);
  const modules = Object.keys(files).flatMap((name) => (name.startsWith("lib") ? [] : join(folder, name)));
  const box = await sandbox(
    batches.map((calls) => ({ calls })),
    { config: { modules, startup_wait_s: 60, ...config } },
  );
  return { ...box, ...(await box.run(["run", "go", "--yes", "--quiet"])) };
}
const exporting = (tools, head = "") => `import { defineTool, file } from "parallel-agent";
${head}
export default [${Object.entries(tools).map(([name, body]) => `defineTool({ name: "${name}", description: "d", ${body} })`)}];`;

test("TypeScript, ES and CommonJS modules load where the package is not installed", async () => {
  const { results, stderr } = await withModules(
    {
      "a.ts": exporting(
        { a: "run: (): Kind => Kind.One + two" },
        'import { two } from "./lib.js"; enum Kind { One = 1 }',
      ),
      "lib.ts": "export const two: number = await Promise.resolve(2);",
      "b.mjs": exporting({ b: "run: () => ({ big: 1n, set: new Set([1]), error: new Error('no') })" }),
      "c.cjs": 'module.exports = require("parallel-agent").defineTool({ name: "c", description: "d", run() {} });',
    },
    [[call("a"), call("b"), call("c")]],
  );
  expect([stderr, results()]).toEqual(["", ["3", '{"big":"1","set":[1],"error":{"message":"no"}}', "(no output)"]]);
});

test("a zod input is parsed, and a footprint function orders the calls", async () => {
  const add = `input: z.object({ path: z.string().refine((it) => it !== "no", "not that one"), text: z.string().default("x") }),
    footprint: ({ path }) => ({ writes: [file(path)] }),
    async run({ path, text }) { if (text !== "x") await meet(); log.push(path + text); return log.filter((it) => it[0] === path).join(); }`;
  const head = `import * as z from "zod"; const log = []; const waiting = [];
    const meet = () => new Promise((go) => waiting.push(go) === 2 && waiting.forEach((it) => it()));`;
  const inputs = [{ path: "a", text: "1" }, { path: "a" }, { path: "b", text: "2" }, { path: "no" }];
  const { results } = await withModules({ "m.ts": exporting({ add }, head) }, [
    inputs.map((input) => call("add", input)),
  ]);
  expect(results()).toEqual(["a1", "a1,ax", "b2", expect.stringContaining("path: not that one")]);
});

test("a throw, a late throw, an exit and a print harm no other call, nor stdout", async () => {
  const tools = {
    patient:
      "reads: [], async run() { while (count < 4) await new Promise((go) => setTimeout(go, 5)); return Object.keys(process.env).filter((it) => /ANTHROPIC/.test(it)); }",
    throws: 'reads: [], run() { count++; throw new Error("boom"); }',
    late: 'reads: [], run: () => new Promise(() => setTimeout(() => { count++; throw new Error("late boom"); }))',
    exits: "reads: [], run() { count++; process.exit(3); }",
    prints: 'reads: [], run() { count++; console.log("noise"); console.error("noise"); return "quiet"; }',
  };
  const ran = await withModules({ "m.ts": exporting(tools, 'let count = 0; console.log("noise");') }, [
    Object.keys(tools).map((name) => call(name)),
  ]);
  expect(ran.results()).toEqual(["[]", "boom", "late boom", expect.stringContaining("process.exit(3)"), "quiet"]);
  expect(ran).toMatchObject({ code: 0, stdout: "done\n", stderr: "" });
});

test("a busy loop and a crash fail their own calls, and leave no process behind", async () => {
  const tools = {
    pid: "reads: [], run: () => process.pid",
    spins: "reads: [], timeout_s: 0.2, run() { for (;;); }",
    crashes: 'reads: [], run() { process.kill(process.pid, "SIGKILL"); }',
  };
  const batches = [[call("pid"), call("spins"), call("pid")], [call("crashes")], [call("pid")]];
  const { results } = await withModules({ "m.ts": exporting(tools) }, batches);
  const pids = [results(1)[0], results(1)[2], results(3)[0]];
  expect([results(1)[1], results(2)[0]]).toEqual([
    expect.stringContaining("Timed out"),
    expect.stringContaining("killed by SIGKILL"),
  ]);
  expect(new Set(pids.map(Number).filter(Boolean)).size).toBe(3);
  expect(pids.filter(isRunning)).toEqual([]);
});

test("a module's process does not say that it is free ahead of a blocking call that arrived with the question", async () => {
  const blocks = 'run() { process.kill(process.pid, "SIGKILL"); }';
  const cwd = scratch({ "m.ts": exporting({ blocks }) });
  const host = fork(join(REPO, "dist/module-host.js"), [join(cwd, "m.ts")], { cwd, env: { HOME: cwd }, execArgv: [] });
  onTestFinished(() => void host.kill("SIGKILL"));
  host.send({ type: "load", id: 0 });
  await once(host, "message");
  const answers = [];
  host.on("message", (answer) => answers.push(answer));

  // While it is stopped, both requests gather in its pipe and are then read as one.
  host.kill("SIGSTOP");
  host.send({ type: "run", tool: "blocks", input: {}, id: 1 });
  host.send({ type: "ping", id: 2 });
  host.kill("SIGCONT");
  const [[, signal]] = await Promise.all([once(host, "exit"), once(host, "disconnect")]);
  expect([signal, answers]).toEqual(["SIGKILL", []]);
});

test("a module or a tool that is broken costs a warning, and the rest work", async () => {
  const { stderr, results } = await withModules(
    {
      "syntax.ts": "export default {{",
      "empty.ts": "export const tool = 1;",
      "mixed.ts": exporting({ good: 'run: () => "ok"', typo: "write: [], run() {}", shell: "run() {}" }),
    },
    [[call("good")]],
  );
  expect(results()).toEqual(["ok"]);
  expect(stderr.trim().split("\n")).toHaveLength(4);
  for (const part of [
    "syntax.ts is left out",
    "default export must be",
    "Did you mean writes?",
    "(built-in) has that name",
  ]) {
    expect(stderr).toContain(part);
  }
});

test("a module that hangs as it loads does not hold up the agent", async () => {
  const { code, stderr } = await withModules({ "m.ts": "for (;;);" }, [], { startup_wait_s: 0.1 });
  expect([code, stderr]).toEqual([0, expect.stringContaining("m.ts is still starting after 0.1 s")]);
});

test("the published types give run its input", () => {
  const folder = scratch({
    "package.json": '{ "type": "module" }',
    "m.ts": `import { defineTool } from "parallel-agent";
import * as z from "zod";
const about = { name: "n", description: "d" };
defineTool({ ...about, input: z.object({ n: z.number() }), run: ({ n }) => n.toFixed() });
defineTool({
  ...about,
  input: { a: { type: "string" }, b: { type: "array", items: { enum: [1, 2] } }, c: { type: "string", default: null } },
  run({ a, b, c }, { signal }) {
    const typed: [string, (1 | 2)[], boolean] = [a, b, signal.aborted];
    // @ts-expect-error It may be left out.
    return [typed, c.length];
  },
});`,
  });
  mkdirSync(join(folder, "node_modules"));
  symlinkSync(REPO, join(folder, "node_modules/parallel-agent"));
  symlinkSync(join(REPO, "node_modules/zod"), join(folder, "node_modules/zod"));
  const args = [
    join(REPO, "node_modules/typescript/bin/tsc"),
    ..."--noEmit --strict --skipLibCheck --module nodenext m.ts".split(" "),
  ];
  expect(spawnSync(process.execPath, args, { cwd: folder, encoding: "utf8" })).toMatchObject({ stdout: "", status: 0 });
});
