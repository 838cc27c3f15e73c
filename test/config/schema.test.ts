import { expect, test } from "vitest";
import { schemaFor } from "../../src/config/schema.ts";
import { checkYaml, readYaml } from "../../src/config/yaml.ts";

const parse = (text, owner = "user") => checkYaml(readYaml(text, "c.yaml"), schemaFor(owner));
const tool = (...lines) =>
  [
    "tools:",
    "  t:",
    "    description: d",
    "    input: { host: { type: string } }",
    ...lines.map((it) => `    ${it}`),
  ].join("\n");

test.each([
  ["model: m\nmodle: m", "c.yaml:2: modle: unknown key. Did you mean model?"],
  ["delegate:\n  concurrency: many", 'c.yaml:2: delegate.concurrency: expected a number, got "many".'],
  ["delegate: { maxTasks: 4 }", "delegate.maxTasks: unknown key. Did you mean max_tasks?"],
  ["delegate: 4", "delegate: expected true or false, got 4."],
  ["web: { blocked_domains: 'a.test, b.test' }", "web.blocked_domains: expected a list"],
  ["maxTokens: 5", "Did you mean max_tokens?"],
  [
    "\n\nstrategy: paralel",
    'c.yaml:3: strategy: expected one of auto, sequential, parallel, got "paralel". Did you mean parallel?',
  ],
  ["concurrency: many", 'concurrency: expected a number, got "many".'],
  ["model: a\nmodel: b", "c.yaml:2: Map keys must be unique"],
  ["- a", "c.yaml:1: expected keys and values, got a list."],
  ["allow:\n  - edit_file\n  - shell(", 'c.yaml:3: allow[1]: "shell(" is not a rule'],
  ["web: { allowed_domains: [a], blocked_domains: [b] }", "not both"],
  ["mcp:\n  s: { args: [a] }", "c.yaml:2: mcp.s: give either command or url."],
  [
    "mcp:\n  s:\n    command: a\n    tools:\n      x: { read: [] }",
    "c.yaml:5: mcp.s.tools.x.read: unknown key. Did you mean reads?",
  ],
  ["tools:\n  배포: { description: d, run: [a] }", "c.yaml:2: tools.배포: a tool's name has up to 64 ASCII"],
  ["tools:\n  t:\n    description: d\n    run: [a]\n    input: { a: { type: str } }", "Did you mean string?"],
  [tool("run: [a]", "timeout: 5"), "c.yaml:6: tools.t.timeout: unknown key. Did you mean timeout_s?"],
  [tool("run: ssh a b"), "tools.t.run: expected a list of arguments"],
  [tool(), "c.yaml:2: tools.t.run: is missing."],
  [tool("run: [ssh, {host}]"), "needs quotes"],
  [tool("run: [a]", "reads: [host:{host}]"), "needs quotes"],
  [tool('run: [a, "{hots}"]'), "c.yaml:5: tools.t.run[1]: there is no input named hots. Did you mean host?"],
  [tool('run: [a, "{{host}}"]'), "write an input as {host}."],
  [tool('run: ["./{host}.sh"]'), "the program cannot come from an input"],
  [tool("run: [a]", 'writes: ["{host}"]'), 'write a path as "file:{path}"'],
  [tool("run: [a]", "each: hosts"), "tools.t.each: there is no input named hosts. Did you mean host?"],
  ["tools: { t: { description: d, run: [a], input: { a: { pattern: ( } } } }", "is not a JavaScript regular"],
  ["tools: { t: { description: d, run: [a], input: { a: { type: string, default: 1 } } } }", "a.default: expected"],
  [tool("run: [a]", "rate: 5"), "write a rate as 5/s"],
])("a fault is named with its line and key: %j", (text, message) => {
  expect(() => parse(text)).toThrow(message);
});

test.each([
  ['delegate: { concurrency: "4" }', { delegate: { concurrency: 4 } }],
  ["delegate: off", { delegate: false }],
  ["delegate:\n  # model: m", {}],
  ["deny: shell(git push *)\nmodules: ./a.ts", { deny: ["shell(git push *)"], modules: ["./a.ts"] }],
])("%j is read as it was meant", (text, expected) => {
  expect(parse(text)).toEqual(expected);
});

test("a misspelt required key is one fault", () => {
  expect(() => parse(tool("rnu: [a]"))).toThrow(/^c.yaml:5: tools.t.rnu: unknown key. Did you mean run\?$/);
});

test("arguments stay as they were typed, whatever YAML takes them for", () => {
  expect(parse(tool("run: [true, 0755, 1.10, 1e3, null, ~]")).tools.t.run).toEqual(
    "true 0755 1.10 1e3 null ~".split(" "),
  );
});

test("an empty file, empty sections, a BOM, CRLF, anchors and yes for true are all read", () => {
  expect(parse("# nothing\n")).toEqual({});
  expect(parse("\ufefftools:\r\nallow:\r\nbrowser:\r\n  headless: no\r\n")).toEqual({ browser: { headless: false } });
  const { tools } = parse("tools:\n  a: &a { description: d, run: [sleep, 1] }\n  b: { <<: *a, concurrency: 2 }");
  expect(tools.b).toEqual({ description: "d", run: ["sleep", "1"], concurrency: 2 });
});

test("an empty writes still makes an action, a quoted number is a number, and an empty limit is a fault", () => {
  expect(parse(tool("run: [a]", "reads: []", "writes:", 'concurrency: "5"')).tools.t).toMatchObject({
    writes: [],
    concurrency: 5,
  });
  expect(parse(tool("run: [a]", "reads: []")).tools.t.writes).toBeUndefined();
  expect(() => parse(tool("run: [a]", "max_failures:"))).toThrow("max_failures: expected a number, got nothing.");
});

test("API credentials are passed on only in env, in the user's own config", () => {
  const key = '"$' + '{ANTHROPIC_API_KEY}"';
  const inEnv = `mcp: { s: { command: a, env: { KEY: ${key} } } }`;
  expect(parse(inEnv).mcp.s.env.KEY).toContain("ANTHROPIC");
  expect(() => parse(inEnv, "project")).toThrow("mcp.s.env.KEY: ANTHROPIC_API_KEY is your API credential");
  expect(() => parse(`mcp: { s: { url: "http://a", headers: { A: ${key} } } }`)).toThrow("API credential");
  expect(() => parse(tool("run: [a]", `env: { KEY: ${key} }`), "project")).toThrow("API credential");
});
