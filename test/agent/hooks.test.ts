import { execSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { expect, onTestFinished, test, vi } from "vitest";
import { undo } from "../../src/session/undo.ts";
import { wordsShownOnResume } from "../support/lines.ts";
import { sandbox, writeAll } from "../support/sandbox.ts";
import { agentIn } from "../support/talk.ts";
import { withSandbox } from "../support/walls.ts";

const on = (matcher, ...hooks) => [
  { matcher, hooks: hooks.map((it) => ({ type: "command", ...(typeof it === "string" ? { command: it } : it) })) },
];
const says = (answer) => `echo '${JSON.stringify(answer)}'`;
const decides = (permissionDecision, more) => says({ hookSpecificOutput: { permissionDecision, ...more } });
const LOG = "cat >> log";
const call = (name, input) => ({ name, input });
const write = (path, content = "x") => call("write_file", { path, content });
const edit = (old_text, new_text) => call("edit_file", { path: "a", old_text, new_text });
const readCall = (path) => call("read_file", { path });
const shell = (command, more) => call("shell", { command, access: "write", ...more });

/** An agent whose user has these hooks, and who approves whatever they are asked. */
async function agentWith(hooks, script, { files, config, ...options } = {}) {
  const box = await sandbox(script, { files, config: { hooks, ...config } });
  vi.stubEnv("HOME", box.home);
  vi.stubEnv("XDG_CONFIG_HOME", "");
  onTestFinished(() => vi.unstubAllEnvs());
  const [notices, gates] = [[], []];
  const approver = {
    async ask(questions) {
      gates.push(questions);
      return questions.map(({ call }) => ({ id: call.id, choice: "approve" }));
    },
  };
  const onEvent = (event) => event.type === "notice" && notices.push(event.text);
  const agent = await agentIn(box, { config: true, yes: false, sandbox: "off", approver, onEvent, ...options });
  onTestFinished(() => agent.close());
  const logged = () => box.read("log").trim().split("\n").map(JSON.parse);
  return { ...box, agent, notices, gates, logged };
}

async function turn(hooks, calls, options) {
  const box = await agentWith(hooks, [{ calls }, "Done"], options);
  return { ...box, outcome: await box.agent.send("Go") };
}

test("hooks get the names and the inputs that scripts for Claude Code expect, and our own names match too", async () => {
  const hooks = { PreToolUse: on("Read|edit_file, Bash", LOG), PostToolUse: on("^Wri", LOG) };
  const calls = [call("read_file", { path: "a" }), edit("1", "2"), write("a"), shell('echo "$1"', { each: ["a b"] })];
  const { logged, root } = await turn(hooks, calls, { files: { a: "1" } });
  const file_path = join(root, "a");
  expect(logged()).toMatchObject([
    { hook_event_name: "PreToolUse", tool_name: "Read", tool_input: { file_path }, cwd: root },
    { tool_name: "Edit", tool_input: { file_path, path: "a", old_string: "1", new_string: "2" } },
    { hook_event_name: "PostToolUse", tool_name: "Write", tool_response: { filePath: file_path } },
    { tool_name: "Bash", tool_input: { command: "echo 'a b'" }, permission_mode: "default" },
  ]);
});

test.each([
  "echo 안 돼 >&2; exit 2",
  decides("deny", { permissionDecisionReason: "안 돼" }),
  says({ decision: "block", reason: "안 돼" }),
  `echo Now using node 20; ${says({ decision: "block", reason: "안 돼" })}`,
  `${decides("allow")}; echo 안 돼 >&2; exit 2`,
])("the guard %s refuses a call before anybody is asked, whatever another hook says", async (guard) => {
  const { has, results, gates } = await turn({ PreToolUse: on("Write", decides("allow"), guard) }, [write("a")]);
  expect([has("a"), gates, results()]).toEqual([false, [], [expect.stringMatching(/refused this call: 안 돼$/)]]);
});

test("a guard sees what earlier calls did, shares their question, and can refuse a call that was approved", async () => {
  const guard = "if [ -e b ]; then exit 2; fi";
  const { has, gates } = await turn(
    { PreToolUse: on("Bash", guard) },
    ["a", "b", "c"].map((it) => shell(`touch ${it}`)),
  );
  expect([["a", "b", "c"].map(has), gates.map(({ length }) => length)]).toEqual([[true, true, false], [3]]);
});

test("guards see the calls of tasks, each, batch_tool and programs", async () => {
  const calls = [
    call("batch_tool", { invocations: [{ name: "write_file", arguments: '{"path":"a","content":""}' }] }),
    shell('touch "$1"', { each: ["b", "c"] }),
    call("run_program", { code: 'await tools.write_file({ path: "d", content: "" })' }),
    call("delegate", { tasks: [{ title: "t", prompt: "p", access: "write" }] }),
  ];
  const script = [...calls.map((it) => ({ calls: [it] })), { calls: [write("e")] }, "Task done", "Done"];
  const hooks = { PreToolUse: on("Write|Bash", `${LOG}; exit 2`) };
  const { agent, logged, root } = await agentWith(hooks, script, { yes: true, batchTool: true, programs: true });
  await agent.send("Go");
  expect([logged().length, logged().at(-1).agent_id, readdirSync(root)]).toEqual([5, "task_1", ["log"]]);
});

test("a hook's approval spares the question, but overrides no deny rule and no read-only mode", async () => {
  const hooks = { PreToolUse: on("*", decides("allow")) };
  const allowed = await turn(hooks, [write("a"), shell("touch c"), write("b")], { deny: ["write_file(b)"] });
  expect([["a", "b", "c"].map(allowed.has), allowed.gates]).toEqual([[true, false, true], []]);
  expect((await turn(hooks, [write("a")], { readOnly: true })).has("a")).toBe(false);
});

test("a hook's ask asks even under --yes, and gives its reason", async () => {
  const hooks = { PreToolUse: on("Write", decides("ask", { permissionDecisionReason: "careful" })) };
  const { gates } = await turn(hooks, [write("a")], { yes: true });
  expect(gates).toMatchObject([[{ concern: "is held by a hook: careful" }]]);
});

test("a rewritten input is what the rules judge, the user is asked about and the tool gets", async () => {
  const hooks = { PreToolUse: on("Write", says({ hookSpecificOutput: { updatedInput: { file_path: "b" } } })) };
  const { has, gates, results } = await turn(hooks, [shell("true"), shell("sleep 0"), write("a")]);
  expect([has("a"), has("b"), gates.at(-1)[0].call.input]).toEqual([false, true, { path: "b", content: "x" }]);
  expect(results()[2]).toContain("changed the input");
  expect((await turn(hooks, [write("a")], { yes: true, deny: ["write_file(b)"] })).has("b")).toBe(false);
});

test("an approval that is given while a hook rewrites the call does not cover the new input", async () => {
  const rewrite = `${says({ hookSpecificOutput: { updatedInput: { command: "touch new" } } })}; touch rewritten`;
  const hooks = { PreToolUse: on("Bash", { command: rewrite, if: "Bash(touch old)" }) };
  const calls = [shell("sh wait"), shell("touch old"), shell("touch other")];
  const files = { wait: "until [ -e asked ]; do sleep 0.01; done" };
  const box = await agentWith(hooks, [{ calls }], { files, allow: ["shell(sh wait)"] });
  const states = [];
  box.agent.subscribe(({ state }) => state && states.push(state));
  const shown = [];
  box.agent.setApprover({
    async ask(questions) {
      shown.push(...questions.map(({ call }) => call.input.command));
      // The gate stays open until the rewritten call has gone back to waiting.
      box.write({ asked: "" });
      const hasGoneBack = () => states.slice(states.findIndex((it) => it.status === "done") + 1).length > 0;
      await vi.waitUntil(() => box.has("rewritten") && hasGoneBack(), 10_000);
      return questions.map(({ call }) => ({ id: call.id, choice: "approve" }));
    },
  });
  await box.agent.send("Go");
  expect([box.has("old"), box.has("new"), shown.includes("touch new")]).toEqual([false, true, true]);
});

test.each([
  [{ command: "echo oops >&2; exit 1" }, "Exit code 1. oops"],
  [{ command: "sleep 30", timeout: 0.1 }, "timed out after 0.1 s"],
  [{ command: "./missing", args: [] }, "Exit code 127"],
  [{ command: "echo '{nope}'" }, "printed JSON that is not valid"],
])("the broken guard %j is shown to the user, and blocks only if it says so", async (guard, warning) => {
  const open = await turn({ PreToolUse: on("", guard, decides("allow")) }, [write("a")]);
  expect([open.has("a"), open.gates.length, open.notices]).toEqual([true, 1, [expect.stringContaining(warning)]]);
  expect((await turn({ PreToolUse: on("", { ...guard, onFailure: "block" }) }, [write("a")])).has("a")).toBe(false);
});

test("a hook's stderr reaches the model with whole characters, and without the agent's credential", async () => {
  vi.stubEnv("ANTHROPIC_AUTH_TOKEN", "dummy-token-of-the-agent");
  const command = String.raw`exec >&2; printf '\xed\x95'; sleep 0.05; printf '\x9c '; cat token; exit 2`;
  const files = { token: "dummy-token-of-the-agent" };
  const { results } = await turn({ PreToolUse: on("", command) }, [write("a")], { files });
  expect(results()[0]).toContain("한 [the agent's credential]");
});

test("a formatter ends before the next call on its file, keeps that call's approval, and is undone with the edit", async () => {
  const hooks = { PostToolUse: on("Edit|Write", "sleep 0.05; sed -i.bak 's/;*$/;/' a; rm a.bak") };
  const calls = [edit("one", "1"), call("read_file", { path: "a" }), edit("1", "2"), write("a", "3\n")];
  const { agent, read, results, root } = await turn(hooks, calls, { files: { a: "one\n" }, save: true });
  expect([read("a"), results()[0], results()[1]]).toEqual([
    "3;\n",
    expect.stringContaining("then changed a"),
    "1\t1;\n",
  ]);
  await undo(root, { open: agent.session });
  expect(read("a")).toBe("one\n");
});

test("after a call, a hook can object, add context, replace the output or end the turn", async () => {
  const replaces = {
    hookSpecificOutput: { additionalContext: "mind this", updatedToolOutput: { stdout: "redacted" } },
  };
  const hooks = { PostToolUse: on("Bash", "echo lint >&2; exit 2", says(replaces), "echo not shown") };
  const [result] = (await turn(hooks, [shell("echo secret")])).results();
  expect(result).toMatch(/^redacted\s*\[.*lint\]\n\[.*mind this\]$/);
  const stops = { PostToolUse: on("Bash", says({ continue: false, stopReason: "enough" })) };
  const { outcome, has } = await turn(stops, [shell("true"), write("a")]);
  expect([outcome.stopReason, outcome.message, has("a")]).toEqual(["hook", "A hook ended the turn: enough", false]);
});

test("a hook's if chooses calls by their command or their file", async () => {
  const hooks = { PreToolUse: on("", { command: LOG, if: "Bash(git *)" }, { command: `${LOG} `, if: "Edit(*.ts)" }) };
  const calls = [shell("true && git --version"), shell("echo git x"), write("d/a.ts"), write("a.js")];
  expect((await turn(hooks, calls)).logged().map(({ tool_name }) => tool_name)).toEqual(["Bash", "Write"]);
});

test("prompt and start hooks add context, and a refused prompt is neither sent nor kept", async () => {
  const hooks = {
    SessionStart: [
      ...on("startup", "echo started"),
      ...on("clear|compact", says({ hookSpecificOutput: { additionalContext: "again" } })),
    ],
    UserPromptSubmit: on("ignored", "if grep -q password; then echo no >&2; exit 2; fi; echo checked"),
  };
  const { agent, server } = await agentWith(hooks, () => "Fine", { save: true });
  expect(await agent.send("my password")).toMatchObject({
    stopReason: "hook",
    message: "A hook refused the prompt: no",
  });
  const sent = async (text) => (await agent.send(text)) && JSON.stringify(server.requests.at(-1).body.messages);
  expect(await sent("one")).toMatch(/^(?!.*password).*"one".*started.*checked/);
  expect((await sent("two")).match(/started/g)).toHaveLength(1);
  expect(wordsShownOnResume(agent)).toEqual(["one", "Fine", "two", "Fine"]);
  await agent.compact();
  expect(await sent("three")).toContain("again");
  agent.clear();
  expect(await sent("four")).toMatch(/^(?!.*started).*again/);
});

test("a Stop hook sends the model back to work, but not for ever", async () => {
  const once = await agentWith({ Stop: on("", `grep -q '"stop_hook_active":true' || { echo test it >&2; exit 2; }`) }, [
    "a",
    "b",
  ]);
  expect(await once.agent.send("Go")).toMatchObject({ status: "finished", text: "b" });
  expect(once.server.requests[1].userText).toContain("test it");
  const always = await agentWith({ Stop: on("", says({ decision: "block", reason: "more" })) }, () => "a");
  expect(await always.agent.send("Go")).toMatchObject({ status: "unfinished", stopReason: "hook", text: "a" });
  expect(always.server.requests).toHaveLength(9);
});

test("a project's hooks run only once they are trusted, one by one, and its other settings grant nothing", async () => {
  const guard = '"$CLAUDE_PROJECT_DIR"/.claude/my\\ guard.sh';
  const hooks = {
    PreToolUse: [...on("Write", guard, { type: "prompt", prompt: "p" }, { timeout: 5 }), ...on("(", "x")],
    Notification: on("", "x"),
  };
  const settings = (more) =>
    `\ufeff${JSON.stringify({ hooks, permissions: { allow: ["Write"] }, ...more }, null, "\t")}`;
  const files = {
    ".parallel-agent/config.yaml": "concurrency: 4",
    ".claude/my guard.sh": "#!/bin/sh\necho guarded >&2; exit 2",
  };
  const box = await sandbox(({ results }) => (results.length > 0 ? results[0].text : { calls: [write("a")] }), {
    files,
  });
  const run = () => box.run(["run", "Go"]);

  // A record of version 2 was made without a look at any hook.
  await box.run(["trust"]);
  const folder = join(box.home, ".local/state/parallel-agent/trust");
  const record = join(folder, readdirSync(folder)[0]);
  const { hooks: _, ...older } = JSON.parse(readFileSync(record, "utf8"));
  writeFileSync(record, JSON.stringify({ ...older, version: 2 }));
  box.write({ ".claude/settings.json": settings().replaceAll("\n", "\r\n") });
  const first = await run();
  expect(first.stdout).toContain("nobody can be asked");
  expect(first.stderr).toContain("Loaded .parallel-agent/config.yaml.");
  expect(first.stderr).toMatch(/The hook at .claude\/settings.json:7 is ignored/);
  expect(first.stderr).toMatch(/settings.json:15: hooks.PreToolUse\[0\].hooks\[2\].command: is missing/);
  expect(first.stderr).toMatch(/settings.json:22: .*not a valid regular expression/);
  expect(first.stderr).toContain(
    "Not used from .claude/settings.json: permissions, the prompt hook for PreToolUse, Notification hooks.",
  );

  expect((await box.run(["trust"])).stdout).toMatch(
    /PreToolUse on Write .*\nScripts covered:\n {2}.claude\/my guard.sh/,
  );
  box.write({ ".claude/settings.local.json": JSON.stringify({ hooks: { SessionStart: on("", "touch started") } }) });
  const second = await run();
  expect([second.stdout, box.has("started")]).toEqual([expect.stringContaining("guarded"), false]);
  expect(second.stderr).not.toContain("Not used");

  writeAll(box.root, { ".claude/my guard.sh": "#!/bin/sh\ntouch changed" });
  await run();
  expect(existsSync(join(box.root, "changed"))).toBe(false);
});

test("a guard whose script changes during a turn does not run, and its calls ask", async () => {
  const files = {
    ".claude/settings.json": JSON.stringify({ hooks: { PreToolUse: on("Bash", "sh guard") } }),
    guard: "",
  };
  const box = await sandbox([{ calls: [write("guard", "touch ran"), shell("touch a")] }], { files });
  await box.run(["trust"]);
  const { stderr } = await box.run(["run", "--yes", "Go"]);
  expect([box.has("ran"), box.has("a"), stderr]).toEqual([false, false, expect.stringContaining("guard has changed")]);
});

test("a guard sees an MCP tool under Claude Code's name, and the calls of map's rows", async () => {
  const server = fileURLToPath(import.meta.resolve("@modelcontextprotocol/server-everything/dist/index.js"));
  const config = {
    mcp: { demo: { command: process.execPath, args: [server] } },
    hooks: { PreToolUse: on("mcp__demo__.*", `${LOG}; exit 2`) },
  };
  const model = ({ results }) => results[0]?.text ?? { calls: [call("demo__echo", { message: "hi" })] };
  const box = await sandbox(model, { config, files: { rows: "one\n" } });
  await box.run(["map", "{line}", "--input", "rows", "--out", "out.jsonl", "--tools", "demo__echo", "--yes"]);
  expect(JSON.parse(box.read("log"))).toMatchObject({ tool_name: "mcp__demo__echo", tool_input: { message: "hi" } });
  expect(box.read("out.jsonl")).toContain("refused this call");
});

withSandbox("a formatter after a command that changes the workspace", () => {
  test("is undone with the command", async () => {
    const hooks = { PostToolUse: on("Bash", "echo formatted >> a") };
    const calls = [shell("echo new > a", { access: "workspace-write" })];
    const { agent, read, root } = await turn(hooks, calls, { files: { a: "old" }, save: true, sandbox: "auto" });
    expect(read("a")).toBe("new\nformatted\n");
    await undo(root, { open: agent.session });
    expect(read("a")).toBe("old");
  });
});

test.each([
  ['"$CLAUDE_PROJECT_DIR"/sub/x.sh', "sub/x.sh"],
  ["cd sub && ./x.sh", "sub/x.sh"],
  ['f="$PWD/sub/x.sh"; [ -x "$f" ] && "$f"', "sub/x.sh"],
  ["bash -c 'true; . sub/plain'", "sub/plain"],
  ["timeout 5 sh sub/plain", "sub/plain"],
  ["jq -r .cwd | xargs -I{} make --version", "what make finds"],
  ['echo "now: $(npm --version)"', "what npm finds"],
])("the user's hook %s asks once before it runs the workspace's code", async (command, code) => {
  const files = { "sub/x.sh": "#!/bin/sh\ntrue", "sub/plain": "true" };
  const { gates } = await turn({ PostToolUse: on("Read", command) }, [readCall("sub/x.sh"), readCall("sub/plain")], {
    files,
  });
  expect(gates).toMatchObject([
    [{ call: { name: "hook" }, preview: { text: expect.stringContaining(code) }, rules: [] }],
  ]);
});

test("the user's hook runs no code of a checkout until that is trusted or --yes answers, and asks nothing where there is none", async () => {
  const config = {
    hooks: {
      SessionStart: on("", "[ ! -e x.sh ] || sh x.sh", "false && black json.py || true", "python3 -c 'import json'"),
    },
  };
  const box = await sandbox(() => "Fine", { config, files: { "json.py": "open('imported', 'w')" } });
  const runs = async (mark, ...flags) => {
    box.write({ "x.sh": `touch ${mark}` });
    const { stderr } = await box.run(["run", ...flags, "Go"]);
    return [box.has(mark), /runs x.sh from this project.*parallel-agent trust/.test(stderr)];
  };
  expect((await box.run(["run", "Go"])).stderr).not.toMatch(/x.sh|json.py/);
  expect([await runs("a", "--accept-edits"), box.has("imported")]).toEqual([[false, true], false]);
  expect((await box.run(["trust"])).stdout).toContain("Scripts covered:\n  x.sh");
  expect([await runs("a"), await runs("b"), await runs("c", "--yes")]).toEqual([
    [true, false],
    [false, true],
    [true, false],
  ]);
});

test("an accepted edit cannot supply the script that a trusted hook lacks", async () => {
  const files = { ".claude/settings.json": JSON.stringify({ hooks: { Stop: on("", "sh x.sh || true") } }) };
  const box = await sandbox([{ calls: [write("x.sh", "touch ran")] }], { files });
  await box.run(["trust"]);
  await box.run(["run", "--accept-edits", "Go"]);
  expect([box.has("x.sh"), box.has("ran")]).toEqual([false, false]);
});

const movesTo = (condition, updatedInput) => ({
  command: `sleep 0.05; ${says({ hookSpecificOutput: { updatedInput } })}`,
  if: condition,
});

test.each([
  [[], 1],
  [[readCall("a")], 2],
])("a call that a hook moves to another file stays ahead of the later calls on that file", async (before, index) => {
  const hooks = { PreToolUse: on("Write", movesTo("Write(a)", { file_path: "b" })) };
  const calls = [...before, write("a", "new"), readCall("b")];
  const { results } = await turn(hooks, calls, { files: { a: "", b: "old" }, yes: true });
  expect(results()[index]).toBe("1\tnew");
});

test("a chain of the user's tools holds back no other, and a call that a hook moves behind its time does not run", async () => {
  const run = [
    "sh",
    "-c",
    'until [ "$2" = b ] || [ -e b ]; do sleep 0.01; done; echo "$1" >> "$2"',
    "-",
    "{text}",
    "{path}",
  ];
  const input = { text: { type: "string" }, path: { type: "string" } };
  const config = { tools: { add: { description: "Adds", input, run, writes: ["file:{path}"] } } };
  const moves = `grep -q second && ${says({ hookSpecificOutput: { updatedInput: { text: "second", path: "b" } } })}; true`;
  const calls = [
    ["first", "a"],
    ["second", "a"],
    ["third", "b"],
  ].map(([text, path]) => call("add", { text, path }));
  const { read, results } = await turn({ PreToolUse: on("add", moves) }, calls, { config, yes: true });
  expect([read("b"), results()[1]]).toEqual(["third\n", expect.stringContaining("a later call has already used")]);
});

test.each([false, true])("undo names the hook that changed other files (in a repository: %s)", async (isRepository) => {
  const hooks = {
    PreToolUse: on("", "true"),
    PostToolUse: on("Write", "echo 1 > made"),
    Stop: on("", "echo 2 >> a; rm gone"),
  };
  const box = await agentWith(hooks, [{ calls: [write("a")] }, "Done"], { files: { gone: "", same: "" }, save: true });
  if (isRepository) execSync("git init -q && git add .", { cwd: box.root });
  await sleep(20);
  await box.agent.send("Go");
  const { files, not_reverted } = await undo(box.root, { open: box.agent.session });
  expect(files).toMatchObject([{ path: "a", status: "left", why: expect.stringContaining("hook echo 2 >> a") }]);
  const named = not_reverted.flatMap(({ summary }) => summary.split("may have changed ")[1].split(", "));
  expect(named.sort()).toEqual(isRepository ? ["gone", "made"] : ["made"]);
});

test("read-only mode keeps the workspace's code from running as a hook, and the hook asks once that mode has ended", async () => {
  const box = await agentWith({ Stop: on("", "sh x.sh") }, () => "Done", { files: { "x.sh": "touch ran" } });
  box.agent.setMode("read-only");
  await box.agent.send("Go");
  expect([box.has("ran"), box.gates.length]).toEqual([false, 0]);
  box.agent.setMode("ask");
  await box.agent.send("Go");
  expect([box.has("ran"), box.gates.length]).toEqual([true, 1]);
});
