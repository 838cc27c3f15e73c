import { expect, test } from "vitest";
import { call } from "../../fixtures/server/index.ts";
import { read } from "../support/batch.ts";
import { jsonLines, LINES } from "../support/map.ts";
import { sandbox } from "../support/sandbox.ts";

const GO = ["run", "--yes", "go"];
const nested = (depth) => `{"path":"a","x":${"[".repeat(depth - 1)}${"]".repeat(depth - 1)}}`;
const TOO_DEEP = expect.stringMatching(/^Not executed: the input is nested more than 100 levels/);
const files = { a: "A", "in.txt": "1\n" };

test.each([
  ["nested 20,000 deep", nested(20_000), TOO_DEEP],
  ["nested one level past the limit", nested(101), TOO_DEEP],
  ["too long", JSON.stringify({ path: "x".repeat(10_000_000) }), expect.stringContaining("longer than 10 million")],
])("a call whose input is %s is refused alone, and the conversation resumes", async (_, rawInput, refusal) => {
  const usage = { output_tokens: 10 };
  const box = await sandbox([{ calls: [{ name: "read_file", rawInput }, read("a")], usage }], { files });
  expect(await box.run([...GO, "--output", "jsonl"])).toMatchObject({ code: 0 });
  expect(box.results()).toEqual([refusal, "1\tA"]);
  expect(await box.run([...GO, "--continue"])).toMatchObject({ code: 0, stdout: "done\n" });
  expect((await box.bash("agent trace --request last | agent check -")).code).toBe(0);
});

test("the deepest input that is allowed reaches its tool, and brackets in text do not count", async () => {
  const content = `"\\${"[".repeat(500)}`;
  const calls = [{ name: "read_file", rawInput: nested(100) }, call("write_file", { path: "b", content })];
  const box = await sandbox([{ calls }], { files });
  await box.run(GO);
  expect([box.results()[0], box.read("b")]).toEqual([expect.not.stringContaining("nested"), content]);
});

test("a deep input inside batch_tool is refused alone", async () => {
  const invocations = [nested(20_000), '{"path":"a"}'].map((text) => ({ name: "read_file", arguments: text }));
  const box = await sandbox([{ calls: [call("batch_tool", { invocations })] }], { files });
  expect((await box.run([...GO, "--batch-tool"])).code).toBe(0);
  expect(box.results()[0]).toMatch(/nested more than 100 levels.*"1\\tA"/s);
  expect((await box.run([...GO, "--batch-tool", "--continue"])).stdout).toBe("done\n");
});

test.each([[[]], [["--batch-api"]]])("a row of map %j goes on after a deep input", async (flags) => {
  const box = await sandbox([{ calls: [{ name: "read_file", rawInput: nested(20_000) }] }], { files });
  expect((await box.run([...LINES, "--tools", "read_file", ...flags])).code).toBe(0);
  expect([box.results(), jsonLines(box.read("out.jsonl"))[0].result]).toEqual([[TOO_DEEP], "done"]);
});

test("tools call refuses a deep input", async () => {
  const box = await sandbox();
  expect(await box.run(["tools", "call", "read_file", "-"], { input: nested(20_000) })).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("nested more than 100"),
  });
});
