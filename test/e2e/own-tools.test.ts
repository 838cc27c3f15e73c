import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { call } from "../../fixtures/server/index.ts";
import { validatorFor } from "../../src/schema/validator.ts";
import { times } from "../support/batch.ts";
import { BIN, sandbox } from "../support/sandbox.ts";
import { Terminal } from "../support/terminal.ts";

const CONFIG = ".parallel-agent/config.yaml";
const greet = {
  description: "d",
  input: { name: { type: "string" } },
  run: ["echo", "{name}"],
  each: "name",
  reads: [],
};
const PROJECT = {
  [CONFIG]: JSON.stringify({
    allow: ["write_file"],
    tools: { greet },
    modules: ["m.mjs"],
    mcp: { s: { command: "touch", args: ["server-started"] } },
  }),
  "m.mjs": 'import fs from "node:fs"; fs.writeFileSync("module-loaded", ""); export default [];',
};

test("an untrusted project starts, offers and allows nothing, even after --yes; a trusted one does, but for --no-project", async () => {
  const script = ({ results }) =>
    results.length > 0 ? "done" : { calls: [call("write_file", { path: "w", content: "" })] };
  const box = await sandbox(script, { files: PROJECT });
  const effects = () => ["w", "module-loaded", "server-started"].filter(box.has);
  const warned = await box.run(["tools", "list", "--yes"]);
  expect([warned.stdout.includes("greet"), warned.stderr.trim().split("\n")]).toEqual([
    false,
    [expect.stringContaining("not trusted")],
  ]);
  expect([(await box.run(["run", "go"])).code, effects()]).toEqual([3, []]);

  expect([(await box.run(["trust"])).stdout, effects()]).toEqual([
    expect.stringMatching(/MCP server s.*write_file.*Trusted/s),
    [],
  ]);
  expect([(await box.run(["run", "go", "--no-project"])).code, effects()]).toEqual([3, []]);
  expect([(await box.run(["run", "go"])).code, effects().length]).toEqual([0, 3]);
  await box.run(["trust", "--revoke"]);
  expect(JSON.parse((await box.run(["trust", "--show", "--output", "json"])).stdout).trusted).toBe(false);
});

test.each([
  ["y\r", 0],
  ["ㅛ\r", 0],
  ["\r", 1],
])("on a terminal, trust shows hidden characters and asks: %j exits with %i", async (keys, code) => {
  const box = await sandbox([], { files: { [CONFIG]: "model: a # \u202eb\n" } });
  const terminal = new Terminal([process.execPath, BIN, "trust"], { cwd: box.root, env: box.env });
  onTestFinished(() => terminal.close());
  await terminal.until(/\\u\{202e\}b.*\[y\/N\]/s);
  terminal.type(keys);
  expect(await terminal.exited).toBe(code);
  expect((await box.run(["trust", "--show"])).stdout).toContain(code === 0 ? "Trusted," : "Not trusted.");
});

test("a review names the provider that a config sets, and no address that it does not set", async () => {
  const box = await sandbox([], { files: { [CONFIG]: "provider: bedrock\n" } });
  expect((await box.run(["trust", "--show"])).stdout).toContain("conversations to:\n  bedrock\nNot trusted.");
});

test("instances that trust at once leave one whole record, for the owner alone", async () => {
  const box = await sandbox([], { files: PROJECT });
  const runs = await Promise.all(times(8, () => box.run(["trust"])));
  expect(runs.map(({ code }) => code)).toEqual(times(8, () => 0));
  const folder = join(box.home, ".local/state/parallel-agent/trust");
  expect(readdirSync(folder).map((name) => statSync(join(folder, name)).mode & 0o777)).toEqual([0o600]);
  expect((await box.run(["trust", "--show"])).stdout).toContain("Trusted,");
});

test("two date sums are one call of batch_tool", async () => {
  const invocations = [50, 100].map((amount) => ({
    name: "add_duration",
    arguments: JSON.stringify({ date: "2025-03-12", amount, unit: "days" }),
  }));
  const box = await sandbox([{ calls: [call("batch_tool", { invocations })] }]);
  const { stderr } = await box.run(["run", "When is 12 March 2025 + 50 days, and + 100 days?", "--batch-tool"]);
  expect(JSON.parse(box.results()[0])).toEqual([
    { tool_name: "add_duration", output: "2025-05-01 (Thursday)" },
    { tool_name: "add_duration", output: "2025-06-20 (Friday)" },
  ]);
  expect(stderr.match(/^done +add_duration/gm)).toHaveLength(2);
});

test("--disable-parallel offers neither batch_tool nor a list for each", async () => {
  const box = await sandbox([], { config: { tools: { greet } } });
  await box.run(["run", "go", "--batch-tool"]);
  await box.run(["run", "go", "--batch-tool", "--disable-parallel"]);
  const offers = box.server.requests.map(({ body: { tools } }) => [
    tools.some(({ name }) => name === "batch_tool"),
    tools.at(-1).input_schema.properties.name.type,
  ]);
  expect(offers).toEqual([
    [true, "array"],
    [false, "string"],
  ]);
});

test("tools that ask for strict get it only within the API's limits", async () => {
  const bounded = { ...greet, strict: true, input: { name: { type: "string", maxLength: 3 } } };
  const tools = { bounded, ...Object.fromEntries(times(14, (index) => [`t${index}`, { ...greet, strict: true }])) };
  const box = await sandbox([], { config: { tools } });
  const { stderr } = await box.run(["run", "go"]);
  expect(box.server.requests[0].body.tools.filter(({ strict }) => strict)).toHaveLength(20);
  expect(stderr).toMatch(/bounded is sent without strict, because of maxLength.*t12 is sent without strict/s);
});

test.each([
  [["greet", '{"name": "a"}'], 0, "a\n"],
  [["read_file", '{"path": "gone"}'], 1, "does not exist"],
  [["greet", '{"name": 1}'], 2, 'expected "string"'],
  [["greet", "{name"], 2, "not valid JSON"],
  [["gret"], 2, "Did you mean greet?"],
  [["write_file", '{"path": "a", "content": ""}'], 3, "--allow write_file"],
])("tools call %j exits with %i", async (args, code, text) => {
  const box = await sandbox([], { config: { tools: { greet } } });
  const ran = await box.run(["tools", "call", ...args, "--quiet"], { env: { ANTHROPIC_API_KEY: undefined } });
  expect([ran.code, ran.stdout + ran.stderr]).toEqual([code, expect.stringContaining(text)]);
});

test("tools list shows the consent that rules give, and tools lint exits with 5 on a fault", async () => {
  const box = await sandbox([], {
    config: { tools: { greet }, allow: ["edit_file", "shell(npm test*)"], deny: ["greet"] },
  });
  const rows = JSON.parse((await box.run(["tools", "list", "--output", "json"])).stdout);
  expect(Object.fromEntries(rows.map(({ name, consent }) => [name, consent]))).toMatchObject({
    read_file: "runs",
    write_file: "asks",
    edit_file: "runs",
    shell: "asks to change; allows npm test*",
    greet: "denied",
  });
  expect((await box.run(["tools", "lint"])).code).toBe(5);
  expect((await box.run(["tools", "lint", "--tools", "*_file"])).code).toBe(0);
});

test("the schema for editors takes the manual's configs, and marks a misspelt key", () => {
  const read = (path) => readFileSync(new URL(`../../${path}`, import.meta.url), "utf8");
  const validate = validatorFor(JSON.parse(read("dist/config.schema.json")));
  const configs = [...(read("docs/tools.md") + read("docs/mcp.md")).matchAll(/^```yaml.*?\n(.*?)^```/gms)].map(
    ([, text]) => parse(text),
  );
  expect(configs.map(validate)).toEqual([[], [], []]);
  expect(validate({ mcpServers: { s: { type: "stdio", command: "a", autoApprove: [] } } })).toEqual([]);
  expect(validate({ modle: "a", tools: { t: { description: "d", run: ["sleep", 1] } } })).toEqual([
    "modle: is not allowed here",
  ]);
});
