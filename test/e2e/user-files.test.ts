import { expect, test } from "vitest";
import { call } from "../../fixtures/server/index.ts";
import { sandbox } from "../support/sandbox.ts";

const SCHEMA = ["run", "go", "--schema", "f.json"];
const CHECK = ["check", "f.json"];
const LINT = ["tools", "lint", "f.json"];
const EVAL = ["eval", "f.json", "--dry-run"];
const MAP = ["map", "{a}", "--input", "f.json", "--out", "out.csv"];

const tool = (more) => ({ name: "look", input_schema: { type: "object", ...more } });
const request = (more) => ({
  model: "claude-opus-5",
  max_tokens: 9,
  messages: [{ role: "user", content: "Hi" }],
  ...more,
});
const suite = (more) => ({ tools: [tool(more)], cases: [{ prompt: "Hi", expect: "look" }] });

async function runOn(content, args) {
  const box = await sandbox([], {
    files: { "f.json": typeof content === "string" ? content : JSON.stringify(content) },
  });
  const { code, stdout, stderr } = await box.run(args);
  return [code, stdout + stderr];
}

test.each([[SCHEMA], [CHECK], [LINT], [EVAL], [MAP]])("%j names deep nesting and a NUL byte", async (args) => {
  const deep = `${'{"items":'.repeat(20_000)}{}${"}".repeat(20_000)}`;
  expect(await runOn(`\n${deep}`, args)).toEqual([2, expect.stringContaining("line 2: it is nested too deeply")]);
  expect(await runOn('{\n"a":"\0"}', args)).toEqual([2, expect.stringContaining("a NUL byte (0x00) on line 2")]);
});

test.each([
  [SCHEMA, tool({ requried: ["a"] }).input_schema, 2],
  [EVAL, suite({ requried: ["a"] }), 2],
  [LINT, [tool({ requried: ["a"] })], 5],
  [CHECK, request({ tools: [tool({ requried: ["a"] })] }), 0],
])("%j names a misspelt keyword", async (args, content, code) => {
  expect(await runOn(content, args)).toEqual([code, expect.stringContaining('Did you mean "required"?')]);
});

test("a misspelt keyword deep in a configured tool's input is named with its line", async () => {
  const input = "      rows:\n        type: array\n        items: { type: object, requried: [a] }\n";
  const box = await sandbox([], { config: `tools:\n  t:\n    description: T.\n    run: [cat]\n    input:\n${input}` });
  expect(await box.run(["tools", "list"])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/config.yaml:8: .*Did you mean "required"/),
  });
});

test("a suite whose schema cannot be checked is refused", async () => {
  const content = suite({ properties: { a: { $ref: "#/gone" } } });
  expect(await runOn(content, EVAL)).toEqual([2, expect.stringContaining("the schema of look cannot be used")]);
});

test("a schema with text around its fence is refused at the fence", async () => {
  expect(await runOn('Here:\n```json\n{"type":"string"}\n```\nEnjoy!', SCHEMA)).toEqual([
    2,
    expect.stringContaining("line 2: this is a Markdown fence"),
  ]);
});

test.each([
  [CHECK, request()],
  [EVAL, suite()],
])("%j reads a file inside a Markdown fence", async (args, content) => {
  expect((await runOn(`\`\`\`json\n${JSON.stringify(content)}\n\`\`\`\n`, args))[0]).toBe(0);
});

test("advice does not fail the check of a valid request", async () => {
  const messages = [
    { role: "user", content: "Hi" },
    { role: "assistant", content: [{ type: "tool_use", id: "a", name: "look", input: {} }] },
    { role: "user", content: [{ type: "tool_result", tool_use_id: "a", is_error: true, content: "Error" }] },
  ];
  expect(await runOn(request({ tools: [tool()], messages }), CHECK)).toEqual([
    0,
    expect.stringMatching(/no-batching-prompt.*Advice: .*useless-error.*No faults found/s),
  ]);
});

test("piped text and the file tools name a NUL byte, and do not garble UTF-8", async () => {
  const edit = call("edit_file", { path: "utf8", old_text: "x", new_text: "é", encoding: "latin1" });
  const files = { nul: `${"line\n".repeat(40_000)}\0`, utf8: "café x" };
  const box = await sandbox([{ calls: [call("read_file", { path: "nul", offset: 40_000 }), edit] }], { files });
  await box.run(["run", "--yes", "go"]);
  expect(box.results()).toEqual([expect.stringContaining("on line 40001"), expect.stringContaining("would garble")]);
  expect((await box.run(["run", "go"], { input: "a\n\0" })).stderr).toContain("stdin has a NUL byte (0x00) on line 2");
  expect((await box.run(["run", "go", "--encoding", "latin1"], { input: "é" })).stderr).toContain("would garble");
});
