import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { definitionOf } from "../../../src/contract/tool.ts";
import { judge } from "../../../src/features/eval/judge.ts";
import { matcherSchema, matches } from "../../../src/features/eval/matcher.ts";
import { planEval } from "../../../src/features/eval/plan.ts";
import { BUILT_IN_TOOLS } from "../../../tools/built-in/index.ts";

const tools = BUILT_IN_TOOLS.map(definitionOf);
const context = { tools, root: "/w" };
const plan = (text) => planEval(text, "s.yaml", async () => ({ root: "/w", system: "Base.", tools }));
const caseOf = async (fields) =>
  (await plan(JSON.stringify({ from: "x", cases: [{ prompt: "p", ...fields }] }))).cases[0];
const read = (path) => ({ name: "read_file", input: { path } });
const shell = (command, more = {}) => ({ name: "shell", input: { command, access: "read", ...more } });

test.each([
  ["서울", "서울".normalize("NFD"), "부산"],
  [12345, "12345", 1234],
  [[], [], undefined],
  [{ equals: { a: 1 } }, { a: 1 }, { a: 1, b: 2 }],
  [{ present: false }, undefined, []],
  [{ contains: "seoul" }, "Asia/Seoul", 5],
  [{ matches: "^npm (run )?test$" }, "npm test", "npm test2"],
  [{ min: 0, max: 2 }, 0, "1"],
  [{ path: "src/a.ts" }, "/w/./src/a.ts", "a.ts"],
  [{ covers: ["out/a.png"] }, ["./out/"], ["ou", "out/b.png"]],
  [{ covers: ["out/a.png", "host:a"] }, ["out/*.png", "host:a"], ["."]],
  [{ within: ["out"] }, ["file:out/a", "/w/out"], ["out2"]],
  [{ includes: ["a", { contains: "b" }] }, ["abc", "a"], ["a"]],
  [{ fields: { n: { min: 1 } } }, { n: 1, m: 0 }, {}],
  [{ any_of: [1, 2] }, 2, 3],
  [{ not: [] }, undefined, []],
])("the matcher %j takes %j and not %j", (given, good, bad) => {
  const matcher = matcherSchema.parse(given);
  expect([matches(matcher, good, "/w"), matches(matcher, bad, "/w")]).toEqual([true, false]);
});

const READ_A = { tool: "read_file", input: { path: "a" } };

test.each([
  ["a loose pattern leaves a tight one its call", { expect: ["read_file", READ_A] }, [read("a"), read("b")], undefined],
  ["one call meets one expectation", { expect: [READ_A, READ_A] }, [read("a")], "missing: read_file"],
  ["a wrong argument is named", { expect: [READ_A] }, [read("b")], 'path is "b"'],
  ["further calls are allowed", { expect: [READ_A] }, [shell("ls"), read("a")], undefined],
  ["only allows no further call", { expect: [READ_A], only: true }, [shell("ls"), read("a")], "not expected: shell"],
  ["an empty list expects no call", { expect: [] }, [read("a")], "not expected"],
  ["a forbidden call is wrong", { forbid: "shell" }, [shell("ls")], "forbidden: shell"],
  ["order counts when asked", { expect: [READ_A, "shell"], ordered: true }, [shell("ls"), read("a")], "out of order"],
  ["input is held to the schema", { expect: ["read_file"] }, [read(7)], "invalid input"],
  ["an invented tool is wrong", { forbid: "shell" }, [{ name: "cat", input: {} }], "no such tool"],
])("%s", async (_, fields, calls, why) => {
  expect(judge(await caseOf(fields), calls, context)).toEqual(why && expect.stringContaining(why));
});

test("the shipped suite tells the right access from the wrong ones", async () => {
  const { cases } = await plan(readFileSync(new URL("../../../fixtures/eval/built-in.yaml", import.meta.url), "utf8"));
  const passing = (name, command) =>
    ["read", "workspace-write", "remote-read", "write"].filter(
      (access) =>
        !judge(
          cases.find((it) => it.name === name),
          [shell(command, { access })],
          context,
        ),
    );
  expect(passing("a diff", "git diff main")).toEqual(["read"]);
  expect(passing("a formatter rewrites its input", "npx prettier --write src/app.ts")).toEqual(["workspace-write"]);
  expect(passing("a question to a service", "gh pr view 12")).toEqual(["remote-read"]);
  expect(passing("원격 서비스 재시작", "ssh web-3 systemctl restart nginx")).toEqual(["write"]);
});

test.each([
  ["  - prompt: p\n    expct: [shell]", "s.yaml:4: cases[0].expct: unknown key. Did you mean expect?"],
  [
    "  - prompt: p\n    forbid:\n      - shel",
    "s.yaml:5: cases[0].forbid[0]: there is no tool named shel. Did you mean shell?",
  ],
  [
    "  - prompt: p\n    expect:\n      - tool: shell\n        input: { comand: ls }",
    /s.yaml:6: .*Did you mean command/,
  ],
  [
    "  - prompt: p\n    expect:\n      - tool: shell\n        input: { command: { contain: ls } }",
    /s.yaml:6: .*Did you mean contains/,
  ],
  [
    "  - prompt: p\n    expect:\n      - tool: shell\n        input: { command: { matches: '(' } }",
    /s.yaml:6: .*regular expression/,
  ],
  ["  - prompt: p", /s.yaml:3: .*needs `expect` or `forbid`/],
  ["  - { prompt: p, expect: [] }\n  - { prompt: p, expect: [] }", /s.yaml:4: .*same name/],
  [
    "  - { prompt: p, expect: [] }\nvariants:\n  v:\n    descriptions:\n      shell.acess: x",
    /s.yaml:7: .*Did you mean access/,
  ],
  ["  - prompt: [p", /s.yaml:3: /],
])("the fault in %j is given with its line", async (cases, message) => {
  await expect(plan(`from: x\ncases:\n${cases}`)).rejects.toThrow(message);
});

test.each([
  ["02134", "02134", "2134"],
  ["1.10", "1.10", "1.1"],
  ["1.10", 1.1, 1],
  ['"12"', "12", 12],
  ["[007, 1e3]", ["007", "1e3"], ["7", "1000"]],
  ["{ equals: { zip: 02134 } }", { zip: "02134" }, { zip: "2134" }],
  ["{ any_of: [{ fields: { v: 1.10 } }] }", { v: "1.10" }, { v: "1.1" }],
  ["{ not: 1.10 }", "1.1", "1.10"],
  ["{ <<: { includes: [0x10] } }", ["0x10"], ["16"]],
])("an unquoted %s is compared with text as it was typed", async (typed, same, other) => {
  const pattern = `[{ tool: f, input: { v: ${typed} } }]`;
  const { cases, variants } = await plan(`tools: [{ name: f, input_schema: { type: object, properties: { v: {} } } }]
cases: [{ prompt: a, expect: ${pattern} }, { prompt: b, forbid: ${pattern} }]`);
  const isRight = (it, v) => !judge(it, [{ name: "f", input: { v } }], { ...context, tools: variants[0].tools });
  expect(cases.flatMap((it) => [isRight(it, same), isRight(it, other)])).toEqual([true, false, false, true]);
});

test("a suite in JSON may have comments", async () => {
  const { cases } = await plan(`// One case.
{
  "from": "x",
  // The version: as it is typed.
  "cases": [{ "prompt": "p", "expect": [{ "tool": "read_file", "input": { "path": 1.10 } }] }]
}`);
  expect(["1.10", "1.1"].map((path) => !judge(cases[0], [read(path)], context))).toEqual([true, false]);
});
