import { expect, test } from "vitest";
import { call, checkRequest } from "../../fixtures/server/index.ts";
import { ASK, assistant, request, result, SOUND, text, use, user } from "../features/check/histories.ts";
import { sandbox } from "../support/sandbox.ts";

const CALLS = [
  call("get_weather", { location: "San Francisco, CA" }),
  call("get_weather", { location: "New York, NY" }),
  call("get_time", { timezone: "America/Los_Angeles" }),
  call("get_time", { timezone: "America/New_York" }),
];
const SINGLY = [...CALLS.map((it) => ({ calls: [it] })), "Mild."];
const SPLIT = [ASK, assistant(use("a"), use("b")), user(text("Here:"), result("a")), user(result("b"))];

test("check lists parallel calls, answers them in one message and calls the server fit", async () => {
  const { run, server, results } = await sandbox([{ thinking: "Four calls.", calls: CALLS }, "Mild\x1b[2J in both."]);
  const { code, stdout } = await run(["check"]);
  expect(code).toBe(0);
  expect(server.requests[0].userText).toBe("What's the weather in SF and NYC, and what time is it there?");
  expect(server.requests[1].body.messages).toHaveLength(3);
  expect(results()).toEqual(CALLS.map(() => expect.stringContaining("canned")));
  for (const words of [
    'get_time {"timezone":"America/New_York"}',
    "came in parallel",
    "Mild\\x1b[2J",
    "calls per reply: 4.0",
    "are fit to use",
  ])
    expect(stdout).toContain(words);
});

test("check sends neither the user's standing instructions nor the project's", async () => {
  const files = {
    "../home/.config/parallel-agent/AGENTS.md": "Speak like a pirate.",
    "AGENTS.md": "Rhyme like a pirate.",
  };
  const { run, server } = await sandbox([{ calls: CALLS }, "Mild."], { files });
  await run(["check"]);
  expect(JSON.stringify(server.requests[0].body)).not.toContain("pirate");
});

test("single calls are a fault, unless --disable-parallel asks for them", async () => {
  const { run, server } = await sandbox([...SINGLY, ...SINGLY]);
  expect(await run(["check"])).toMatchObject({ code: 5, stdout: expect.stringContaining("did not come in parallel") });
  const { code, stdout } = await run(["check", "--disable-parallel", "--output", "json"]);
  expect(code).toBe(0);
  expect(JSON.parse(stdout)).toMatchObject({ ok: true, parallel: false, calls_per_reply: 1, answer: "Mild." });
  expect(server.requests.at(-1).body.tool_choice).toEqual({ type: "auto", disable_parallel_tool_use: true });
});

test.each([
  ["drops the tools", ["I cannot look that up."], [], "calls"],
  ["ignores disable_parallel_tool_use", [{ calls: CALLS }], ["--disable-parallel"], "single"],
  ["loses arguments", [{ calls: [call("get_time"), call("get_time")] }], [], "inputs"],
  ["cuts a reply that has calls", [{ calls: CALLS, stop: "max_tokens" }], [], "results"],
  ["refuses results", [{ calls: CALLS }, { error: { status: 400, message: "no tool_result here" } }], [], "results"],
  ["never stops calling", () => ({ calls: CALLS }), [], "answer"],
])("a server that %s is not fit to use", async (_, script, flags, name) => {
  const { run } = await sandbox(script);
  const { code, stdout } = await run(["check", "--output", "json", ...flags]);
  expect(code).toBe(5);
  expect(JSON.parse(stdout).verdicts.find(({ ok }) => !ok).name).toBe(name);
});

test("check without a key says how to set one", async () => {
  const { run } = await sandbox([], { env: { ANTHROPIC_API_KEY: undefined } });
  expect(await run(["check"])).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining("No API key") });
});

test("check FILE gives each finding's place and repair, with no key and no request", async () => {
  const files = { "h.json": `\ufeff${JSON.stringify(SPLIT)}` };
  const { run, server } = await sandbox([], { files, env: { ANTHROPIC_API_KEY: undefined } });
  const { code, stdout } = await run(["check", "h.json"]);
  expect(code).toBe(5);
  expect(stdout).toMatch(/messages\[2\]\.content\[0\]: error \(text-before-results\)\n.*\n {2}Repair: /);
  expect(stdout).toMatch(/messages\[3\]: warning \(split-results\).*Not checked:/s);
  expect(server.requests).toEqual([]);
});

test("--fix prints the repaired history alone, in the shape that it was given", async () => {
  const { run } = await sandbox();
  const fixed = [...SOUND.slice(0, 2), user(result("a"), result("b"), text("Here:"))];
  const lines = (messages) => messages.map((message) => JSON.stringify(message)).join("\n");
  for (const shape of [lines, (it) => JSON.stringify(it), (it) => JSON.stringify(request(it), null, 2)]) {
    const output = await run(["check", "-", "--fix"], { input: shape(SPLIT) });
    expect(output).toEqual({ code: 0, stdout: `${shape(fixed)}\n`, stderr: expect.stringContaining("Made 2 repairs") });
  }
  expect(checkRequest(request(fixed))).toBeUndefined();
});

test("--fix keeps every digit of a long id, and fails when an error is left", async () => {
  const { run } = await sandbox();
  const messages = [ASK, assistant(use("a", { input: { id: "N" } })), user(result("a", { content: { id: "N" } }))];
  const input = JSON.stringify(request(messages, { max_tokens: 1e6 })).replaceAll('"N"', "1234567890123456789");
  const { code, stdout, stderr } = await run(["check", "-", "--fix"], { input });
  expect(stdout).toContain('"input":{"id":1234567890123456789}');
  expect(JSON.parse(stdout).messages[2].content[0].content).toBe('{"id":1234567890123456789}');
  expect(stderr).toMatch(/Left for you:\nmax_tokens/);
  expect(code).toBe(5);
});

test.each([[[]], [["--strategy", "parallel"]], [["--batch-tool", "--web"]], [["--disable-parallel"]]])(
  "the agent's own requests come out clean with %j",
  async (flags) => {
    const calls = [call("read_file", { path: "none" }), call("shell", { command: "false" }), call("nope")];
    const { run, bash } = await sandbox([{ thinking: "Look.", calls }]);
    await run(["run", "--yes", ...flags, "go"], { input: "piped" });
    const meant = flags.filter((flag) => flag === "--disable-parallel").join();
    for (const number of [1, 2]) {
      const { code, stdout } = await bash(`agent trace --request ${number} | agent check - --output json ${meant}`);
      expect({ code, ...JSON.parse(stdout) }).toMatchObject({ code: 0, findings: [] });
    }
  },
);

test("a file that cannot be read as a history is a usage error", async () => {
  const files = {
    "wide.json": Buffer.from("\ufeff[]", "utf16le"),
    "deep.json": `[{"role":"user","content":${"[".repeat(1e5)}${"]".repeat(1e5)}}]`,
  };
  const { run } = await sandbox([], { files });
  for (const [name, cause] of [
    ["none.json", "no such file"],
    [".", "folder"],
    ["wide.json", "UTF-16"],
    ["deep.json", "nested too deeply"],
  ])
    expect(await run(["check", name, "--fix"])).toEqual({
      code: 2,
      stdout: "",
      stderr: expect.stringContaining(cause),
    });
});

test("a server that ends a reply with calls with end_turn is fit to use", async () => {
  const box = await sandbox([{ calls: CALLS, stop: "end_turn" }]);
  expect(await box.run(["check"])).toMatchObject({ code: 0, stdout: expect.stringContaining("are fit to use") });
});
