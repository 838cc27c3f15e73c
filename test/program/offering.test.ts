import { expect, test } from "vitest";
import { definitionOf } from "../../src/contract/tool.ts";
import { runProgramTool } from "../../tools/built-in/programs.ts";
import { outputOf } from "../../tools/sources/mcp/tools.ts";
import { probe, times } from "../support/batch.ts";
import { sandbox } from "../support/sandbox.ts";
import { agentIn } from "../support/talk.ts";

async function offered(options) {
  const agent = await agentIn(await sandbox(), options);
  const definitions = await agent.runtime.registry.definitions(new AbortController().signal);
  await agent.close();
  return definitions.map(({ name }) => name);
}

const tools = [probe("mine")];

test.each([
  [{}, false],
  [{ programs: true }, true],
  [{ tools }, true],
  [{ tools, programs: false }, false],
  [{ tools, programs: true, disableParallel: true }, false],
  [{ tools, only: ["mine"] }, false],
  [{ tools, only: ["mine", "run_program"] }, true],
  [{ tools, deny: ["run_program"] }, false],
])("with %j, run_program is offered: %s", async (options, isOffered) => {
  expect((await offered(options)).includes("run_program")).toBe(isOffered);
});

test("a tool of the user's that is named run_program keeps its name", async () => {
  expect((await offered({ tools: [probe("run_program")] })).filter((it) => it === "run_program")).toHaveLength(1);
});

test("past 40 KB the large servers are left out, unless programs are off or an option names their tools", async () => {
  const server = (name, count) =>
    times(count, (n) => probe(`${name}__t${n}`, { server: { name }, description: "x".repeat(900) }));
  const many = [...server("large", 25), ...server("small", 3), ...server("medium", 20)];
  const own = async (options) =>
    (await offered({ tools: many, ...options })).filter((name) => /__|find_tools/.test(name));
  expect(await own({})).toEqual(["find_tools", "small__t0", "small__t1", "small__t2"]);
  expect(await own({ toolChoice: "large__t7" })).toContain("large__t7");
  expect(await own({ programs: false })).toHaveLength(48);
  expect(await own({ only: ["*"] })).toHaveLength(48);
  expect(await own({ tools: many.slice(0, 28) })).toHaveLength(28);
});

test("the description of run_program stays under 1.2 KB", () => {
  expect(Buffer.byteLength(definitionOf(runProgramTool).description)).toBeLessThan(1200);
});

test.each([
  ["Two rows.", '{"rows":2}', { json: '{"rows":2}' }],
  ['{"id":12345678901234567891}', '{"id":12345678901234567891}', { json: '{"id":"12345678901234567891"}' }],
  ["[12345678901234567891]", '{"result":[12345678901234567891]}', { json: '["12345678901234567891"]' }],
  ['{"id": 1}', String.raw`{"result":"{\"id\": 1}"}`, { json: '{"id": 1}' }],
  ["A file.", '{"content":"A file."}', { text: "A file." }],
  ["", '{"result":[]}', { json: "[]" }],
  ['{"result":[]}', '{"result":[]}', { json: '{"result":[]}' }],
  ["Sent.", '{"id":12345678901234567891}', { missing: expect.stringContaining("integer") }],
])("a server's text %j with the structured content %s gives a program %j", async (text, structured, value) => {
  const result = { content: [{ type: "text", text }], structuredContent: JSON.parse(structured) };
  expect((await outputOf(result, true)).value).toEqual(value);
});

const text = (text) => ({ type: "text", text });
const file = { type: "resource", resource: { uri: "repo://a.json", text: "[1]" } };

test.each([
  [[text("Two"), text("lines")], { text: "Two\nlines" }],
  [[text('{"id":1}'), text('{"id":2}')], { json: '[{"id":1},{"id":2}]' }],
  [[file], { text: "[1]" }],
  [[text("Downloaded."), file], { json: '["Downloaded.","[1]"]' }],
  [[{ type: "audio", data: "", mimeType: "audio/wav" }], { missing: expect.stringContaining("not text") }],
  [[{ type: "image", data: "AAAA", mimeType: "image/png" }], { missing: expect.stringContaining("not text") }],
])("a server's blocks %j give a program %j, and no note that is meant for a model", async (content, value) => {
  expect((await outputOf({ content }, true)).value).toEqual(value);
});
