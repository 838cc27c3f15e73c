// These tests use the library as its users get it: packed, and unpacked into a project outside the checkout.
import { execFileSync, spawnSync } from "node:child_process";
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { PDFDocument } from "@cantoo/pdf-lib";
import { build } from "esbuild";
import { beforeAll, expect, test } from "vitest";
import { call } from "../../fixtures/server/index.ts";
import { sandbox, writeAll } from "../support/sandbox.ts";

const REPO = fileURLToPath(new URL("../..", import.meta.url));
const manifest = JSON.parse(readFileSync(join(REPO, "package.json"), "utf8"));
const page = readFileSync(join(REPO, "docs/library.md"), "utf8");
const blocksOf = (key) => [...page.matchAll(new RegExp(`^\`\`\`(\\w+) ${key}=(\\S+)\\n(.*?)^\`\`\`$`, "gms"))];
const afterDiff = (text) => text.replace(/^-.*\n/gm, "").replace(/^[ +]/gm, "");
const examples = Object.fromEntries(blocksOf("file").map(([, , name, text]) => [name, text]));
const outputs = Object.fromEntries(blocksOf("output").map(([, , name, text]) => [name, text]));

const restart = (host) => call("restart_host", { host });
const status = call("host_status", { host: "web-1" });
const restarts = [{ calls: [restart("web-1"), restart("web-2"), status] }, "Both hosts have been restarted."];
const RESTART_ALL =
  'for (let n = 1; n <= 40; n++) await tools.restart_host({ host: "web-" + n }); return "Restarted them all."';
const SCRIPTS = {
  "loop.ts": restarts,
  "approve.ts": [{ calls: [restart("web-1"), restart("db-1")] }],
  "program.ts": [{ calls: [call("run_program", { code: RESTART_ALL })] }],
  "agent.ts": restarts,
  "client.ts": [{ calls: [status] }, '{"restarted": false}'],
};

const TYPE_CHECKS = `import { createAgent, defineTool, type RunResult } from "parallel-agent";
import { defineTool as fromBatch, runBatch, toolParams } from "parallel-agent/batch";
import * as z from "zod";
const tools = [
  defineTool({ name: "a", description: "d", input: z.object({ n: z.number() }), run: ({ n }) => n.toFixed() }),
  fromBatch({ name: "b", description: "d", footprint: () => ({ reads: [] }), run() {} }),
];
export const params = toolParams(tools);
export const text: RunResult<string> = await (await createAgent({ tools })).run("go");
// @ts-expect-error With a schema, the result is JSON of any kind.
export const json: string = (await (await createAgent({ schema: {} })).run("go")).result;
// @ts-expect-error It must decide.
await runBatch({ content: [], stop_reason: null }, { tools, approve() {} });
// @ts-expect-error This is not a client.
await createAgent({ client: {} });`;

let project: string;
let compiled: { status: number; stdout: string };

beforeAll(() => {
  project = mkdtempSync(join(tmpdir(), "pa-test-"));
  // npm runs `prepare` even with --ignore-scripts, which would rebuild dist/ under the other tests.
  const source = join(project, "source");
  writeAll(source, { "package.json": JSON.stringify({ ...manifest, scripts: {} }) });
  execFileSync("cp", ["-R", ...manifest.files, source], { cwd: REPO });
  const env = { ...process.env, npm_config_cache: join(project, "npm-cache"), npm_config_update_notifier: "false" };
  const tarball = execFileSync("npm", ["pack", "--offline", "--silent"], { cwd: source, env, encoding: "utf8" }).trim();
  const installed = join(project, "node_modules/parallel-agent");
  mkdirSync(installed, { recursive: true });
  execFileSync("tar", ["-xzf", join(source, tarball), "-C", installed, "--strip-components=1"]);
  for (const name of [...Object.keys(manifest.dependencies), "@anthropic-ai/sdk", "@types/node"]) {
    mkdirSync(dirname(join(project, "node_modules", name)), { recursive: true });
    symlinkSync(join(REPO, "node_modules", name), join(project, "node_modules", name));
  }

  const sources = { ...examples, "type-checks.ts": TYPE_CHECKS };
  writeAll(project, { "package.json": '{ "type": "module" }', ...sources });
  const flags = "--strict --skipLibCheck false --module nodenext --target es2022 --types node --outDir out".split(" ");
  const tsc = [join(REPO, "node_modules/typescript/bin/tsc"), ...flags, ...Object.keys(sources)];
  compiled = spawnSync(process.execPath, tsc, { cwd: project, encoding: "utf8" });
  return () => rmSync(project, { recursive: true, force: true });
});

/** It resolves only when the program ends by itself, so a handle that is left open fails the test. */
const runFile = (box, name) => box.run([join(project, name)], { command: [process.execPath] });

function runCode(box, code, name = "program.js") {
  writeAll(project, { [name]: code });
  return runFile(box, name);
}

test("the page's examples compile under strict, with the package's own types checked too", () => {
  expect(compiled).toMatchObject({ stdout: "", status: 0 });
  expect(Object.keys(examples)).toEqual(["tools.ts", ...Object.keys(SCRIPTS)]);
});

test("the README's diff ends in the loop that the page runs", () => {
  const [, diff] = /^```diff\n(.*?)^```$/ms.exec(readFileSync(join(REPO, "README.md"), "utf8"));
  expect(afterDiff(diff)).toBe(examples["loop.ts"]);
});

test.each(Object.entries(SCRIPTS))(
  "the example %s prints what the page shows, and nothing else",
  async (name, script) => {
    const ended = await runFile(await sandbox(script), `out/${name.replace(".ts", ".js")}`);
    expect(ended).toEqual({ stdout: outputs[name], stderr: "", code: 0 });
  },
);

test("searches, commands and modules work from the package, with no output and no signal handler", async () => {
  const calls = [
    call("search_files", { pattern: "needle" }),
    call("shell", { command: "sh count.sh", access: "read" }),
    call("shell", { command: "echo made > new.txt", access: "write" }),
    status,
  ];
  const files = { "a.txt": "a needle\n", "count.sh": "wc -l < a.txt" };
  const box = await sandbox([{ calls }], { files, config: { modules: [join(project, "tools.ts")] } });
  const ended = await runCode(
    box,
    `import { createAgent } from "parallel-agent";
    const added = new Set();
    process.on("newListener", (name) => added.add(name));
    const agent = await createAgent({ config: true, yes: true });
    await agent.run("go");
    await agent.close();
    console.log([...added].join());`,
  );
  expect(ended).toEqual({ stdout: "exit\n", stderr: "", code: 0 });
  const [found, counted, , fromModule] = box.results();
  expect([found, counted.trim(), box.read("new.txt")]).toEqual([expect.stringContaining("a needle"), "1", "made\n"]);
  expect(fromModule).toBe('{"host":"web-1","restarted":false}');
});

test("an agent that cannot be created leaves no module running to keep the program alive", async () => {
  const box = await sandbox([], { config: { modules: [join(project, "tools.ts")] } });
  const ended = await runCode(
    box,
    `import { createAgent } from "parallel-agent";
    await createAgent({ config: true, deny: ["shell(rm *),shell(mv *)"] }).catch((error) => console.log(error.message));`,
  );
  expect(ended).toEqual({ stdout: expect.stringContaining("is several rules"), stderr: "", code: 0 });
});

test("a dozen agents that share a signal print no warning, and a failed run does not end the process", async () => {
  const box = await sandbox(() => ({ stop: "refusal" }));
  const ended = await runCode(
    box,
    `const { createAgent } = require("parallel-agent");
    const { signal } = new AbortController();
    const ask = async () => {
      const agent = await createAgent({ signal, save: true });
      return agent.run("go").finally(agent.close);
    };
    Promise.all(Array.from({ length: 12 }, ask)).then((runs) => console.log(...new Set(runs.map((it) => it.error))));`,
    "program.cjs",
  );
  expect(ended).toEqual({ stdout: "The model refused.\n", stderr: "", code: 0 });
});

test.each(["esm", "cjs"])("searches and PDFs work in a program that is bundled as %s and moved", async (format) => {
  const document = await PDFDocument.create();
  document.addPage();
  const files = {
    "a.pdf": Buffer.from(await document.save()),
    ".gitignore": "*.log",
    "a.log": "바늘",
    "b/c": "a 바늘",
  };
  const calls = [
    call("search_files", { pattern: "바늘" }),
    call("search_files", { path: "b" }),
    call("read_file", { path: "a.pdf" }),
    call("run_program", { code: 'return (await tools.read_file({ path: "b/c" })).length' }),
  ];
  const box = await sandbox([{ calls }], { files });
  const contents =
    'import { createAgent } from "parallel-agent"; createAgent({ programs: true }).then((agent) => agent.run("go"));';
  const outfile = join(box.home, format === "esm" ? "bundle.mjs" : "bundle.cjs");
  await build({
    stdin: { contents, resolveDir: project },
    bundle: true,
    platform: "node",
    format,
    outfile,
    external: ["playwright-core"],
    logLevel: "error",
  });
  expect(await box.run([outfile], { command: [process.execPath] })).toMatchObject({ code: 0, stderr: "" });
  expect(box.results()).toEqual([
    "b/c:1:a 바늘\n",
    "b/c\n",
    "[Page 1 of 1.]",
    expect.stringMatching(/^\d+\n\nCalls: 1 done/),
  ]);
});

/** The text of a file of the package, and of all that its import statements load. */
function loadedBy(entry) {
  const texts = new Map();
  const names = new Set([entry]);
  for (const name of names) {
    texts.set(name, readFileSync(join(project, "node_modules/parallel-agent/dist", name), "utf8"));
    for (const [, next] of texts.get(name).matchAll(/\b(?:from|import)\s*"\.\/(chunk-\w+\.js)"/g)) names.add(next);
  }
  return [...texts.values()].join("\n");
}

test("yaml and undici, read through their default exports, are the only CommonJS packages that import() loads", () => {
  const dist = join(project, "node_modules/parallel-agent/dist");
  // The bundler gives such a part no named exports, so `const { name } = await import(…)` would fail only here.
  const parts = readdirSync(dist).filter((name) => /-\w{8}\.js$/.test(name));
  const commonJs = parts.filter((name) =>
    /\bexport default [\w$]+\(\);\s*$/.test(readFileSync(join(dist, name), "utf8")),
  );
  expect(commonJs.map((name) => name.replace(/-\w+\.js$/, ""))).toEqual(["dist", "undici"]);
});

test("importing defineTool loads next to nothing, and the batch entry loads neither the SDK nor Ink", () => {
  expect(loadedBy("index.js").length).toBeLessThan(10_000);
  const heavy = /anthropic-version|react\.transitional\.element/g;
  expect(new Set(loadedBy("main.js").match(heavy)).size).toBe(2);
  expect(loadedBy("batch.js")).toContain("there is no tool named");
  expect(loadedBy("batch.js").match(heavy)).toBeNull();
  for (const entry of ["main.js", "batch.js"]) expect(loadedBy(entry).includes("qjs_eval")).toBe(false);
});
