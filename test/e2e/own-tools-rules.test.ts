import { expect, test } from "vitest";
import { sandbox } from "../support/sandbox.ts";

const tool = (footprint, input = {}) => ({ description: "A tool for this test.", run: ["true"], input, ...footprint });
const tools = {
  adjust: tool({ writes: ["file:data/stock.json"] }),
  roll: tool({ writes: ["host:{host}"] }, { host: { type: "string", default: null } }),
  look: tool({ reads: ["*"] }, { path: { type: "string" } }),
  fetch: tool({ reads: ["url:{url}"] }, { url: { type: "string" } }),
};
const files = { "data/stock.json": "{}", "a.txt": "" };

async function callWith(name, input, ...flags) {
  const box = await sandbox([], { config: { tools }, files });
  return box.run(["tools", "call", name, JSON.stringify(input), "--quiet", ...flags]);
}

test.each([
  ["adjust(file:data/stock.json)", {}, true],
  ["adjust(File: data/**)", {}, true],
  ["adjust(file:*)", {}, true],
  ["adjust(file:docs/**)", {}, false],
  ["roll(db-*)", { host: "db-1" }, true],
  ["roll(host: db-*)", { host: "db-1" }, true],
  ["roll(db-*)", { host: "web-1" }, false],
  ["roll(host:db-*)", {}, true],
  ["look(data/**)", { path: "data/stock.json" }, true],
  ["look(data/**)", { path: "a.txt" }, false],
  ["fetch(url:https:*)", { url: "https://example.com" }, true],
])("whether the deny rule %s refuses %j: %s", async (rule, input, isDenied) => {
  const { code, stdout } = await callWith(rule.split("(")[0], input, "--yes", "--deny", rule);
  expect([code, stdout.includes(`the user's rule ${rule}`)]).toEqual([isDenied ? 1 : 0, isDenied]);
});

test.each([
  ["adjust(file:data/stock.json)", 0],
  ["adjust(file:docs/**)", 3],
  ["adjust(file:)", 3],
])("with the allow rule %s, the call exits with %d", async (rule, code) => {
  expect((await callWith("adjust", {}, "--allow", rule)).code).toBe(code);
});

test("a rule that names a kind of key that its tool never has is refused", async () => {
  const { code, stderr } = await callWith("roll", { host: "db-1" }, "--yes", "--deny", "roll(hots:db-*)");
  expect([code, stderr]).toEqual([2, expect.stringMatching(/names "hots:".* with "host:"/)]);
});

test("a rule for a tool of an untrusted project says that the project is not trusted", async () => {
  const box = await sandbox([], { files: { ".parallel-agent/config.yaml": JSON.stringify({ tools }) } });
  const { code, stderr } = await box.run(["run", "--allow", "roll(host:web-*)", "go"]);
  expect([code, stderr]).toEqual([2, expect.stringMatching(/no tool named roll.*\n.*not trusted/)]);
});
