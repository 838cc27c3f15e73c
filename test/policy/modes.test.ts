import { existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { SubmissionQueue } from "../../src/terminal/ui/submission-queue.ts";
import { shellSetup, shellTool } from "../../tools/built-in/shell/shell.ts";
import { edit, probe, read, shell, workbench, write } from "../support/batch.ts";
import { COMMIT_ALL, sh } from "../support/git.ts";
import { sandbox, scratch } from "../support/sandbox.ts";
import { agentIn } from "../support/talk.ts";
import { conversations, delegate, requestsOf, task } from "../support/tasks.ts";
import { withSandbox } from "../support/walls.ts";

const permissions = { acceptEdits: true };
const confined = (command) => shell(command, { access: "workspace-write" });
const isDenied = (text) => /^! Not executed: denied/.test(text);

describe("accepting edits", () => {
  test("covers the file tools in the workspace, and no protected path, secret, command or other tool", async () => {
    const files = { "scripts/check.sh": "", "skills/a/SKILL.md": "", ".claude/settings.json": "" };
    const { run, root } = workbench({ files, permissions, tools: [probe()] });
    sh(root, COMMIT_ALL);
    symlinkSync("../skills", join(root, ".claude/skills"));
    expect(await run(write("hooks/a", "1"), edit("hooks/a", "1", "2"))).not.toContainEqual(expect.stringMatching(/^!/));
    sh(root, "git config core.hooksPath hooks; ln -s ../scripts/check.sh hooks/pre-push");
    const paths = [
      "hooks/pre-commit",
      "scripts/check.sh",
      "skills/b/SKILL.md",
      "a/.envrc",
      "lefthook.yml",
      ".env",
      "../a",
    ];
    const others = [
      shell("touch a"),
      { name: "probe", input: { footprint: { writes: [{ kind: "path", path: "a" }] } } },
    ];
    for (const call of [...paths.map((path) => write(path, "")), ...others])
      expect([call, isDenied((await run(call))[0])]).toEqual([call, true]);
  });

  test("gives way to a deny rule, to read-only mode and to a task that may only read", async () => {
    const benches = [
      workbench({ permissions: { ...permissions, deny: ["write_file(a)"] } }),
      workbench({ permissions: { ...permissions, readOnly: true } }),
      workbench({ permissions }).conversation({ title: "t", access: "read" }),
    ];
    for (const { run } of benches) expect(isDenied((await run(write("a", "")))[0])).toBe(true);
  });

  test("at the gate covers the later edits, and a command is still asked about", async () => {
    const answer = (_, index) => (index === 0 ? ["accept-edits", undefined] : "deny");
    const { run, gates } = workbench({ answer });
    await run(write("a", ""), shell("touch b"));
    await run(write("c", ""));
    const asked = gates.map((questions) => questions.map(({ call, isEdit }) => [call.name, isEdit]));
    expect(asked).toEqual([
      [
        ["write_file", true],
        ["shell", undefined],
      ],
      [["shell", undefined]],
    ]);
  });

  test("without an overlay covers no command, and the user is told once", async () => {
    const calls = [confined("touch a")];
    const box = await sandbox([{ calls }, { calls }, "Done."], { config: { accept_edits: true } });
    const { stderr, code } = await box.run(["run", "--sandbox", "off", "go"]);
    expect([code, box.has("a"), stderr.match(/covers only the file tools/g)?.length]).toEqual([3, false, 1]);
    expect(stderr).not.toContain("--accept-edits");
  });

  test("covers no command in a sandbox that has no overlay, as on macOS", async () => {
    const setup = shellSetup({ workspace: scratch(), mode: "auto" }, console.warn);
    const tool = shellTool({ ...setup, sandbox: async () => ({ backEnd: { hasOverlays: false } }) }, { each: false });
    expect(await tool.prepare(confined("touch a").input)).toMatchObject({
      footprint: { access: "write", sandboxed: undefined },
      lacksOverlay: true,
    });
  });

  test("is what a denial suggests, and a project's config can ask for it only once it is trusted", async () => {
    const script = ({ results }) => (results.length > 0 ? "Done." : { calls: [write("a", "")] });
    const box = await sandbox(script, { files: { ".parallel-agent/config.yaml": "accept_edits: true" } });
    expect((await box.run(["run", "go"])).stderr).toContain("pass --accept-edits or --allow write_file or --yes");
    expect((await box.run(["trust"])).stdout).toMatch(/Runs without asking:\s+edits/);
    expect([(await box.run(["run", "go"])).code, box.has("a")]).toEqual([0, true]);
  });
});

withSandbox("a command that changes the workspace", () => {
  const auto = { mode: "auto" };

  test("runs unasked once edits are accepted", async () => {
    const { run, root } = workbench({ permissions, sandbox: auto });
    await run(confined("touch a"), shell("mv a b", { access: "read" }));
    expect(["a", "b"].map((name) => existsSync(join(root, name)))).toEqual([false, true]);
  });

  test.each(["write_file(a)", "edit_file(a)"])("changes nothing if %s is denied", async (rule) => {
    const { run, root } = workbench({ permissions: { ...permissions, deny: [rule] }, sandbox: auto });
    expect((await run(confined("touch b; touch a")))[0]).toContain(`the user's rule ${rule}`);
    expect(["a", "b"].map((name) => existsSync(join(root, name)))).toEqual([false, false]);
  });

  test("gets a rule that does not cover the same words outside the sandbox", async () => {
    const { run, gates } = workbench({ sandbox: auto, answer: () => "always" });
    for (const call of [confined("touch a"), confined("touch a"), shell("touch a", { access: "write" })])
      await run(call);
    expect(gates.map(([{ rules }]) => rules)).toEqual([["shell(workspace-write: touch a)"], ["shell(touch a)"]]);
  });
});

describe("changing the mode", () => {
  const notesIn = ({ body }) => JSON.stringify(body.messages).match(/the mode has changed[^)]*/g) ?? [];

  test("keeps the prefix, and tells the model once", async () => {
    const box = await sandbox(() => "ok");
    const agent = await agentIn(box, { yes: false, readOnly: true, keepsConsent: true });
    await agent.send("one");
    agent.setMode("accept-edits");
    await agent.send("two");
    await agent.send("three");
    await agent.close();
    const { requests } = box.server;
    expect(requests.map((request) => notesIn(request).length)).toEqual([0, 1, 1]);
    expect(notesIn(requests[1])[0]).toContain("without a question");
    expect(requests[2].body.system).toEqual(requests[0].body.system);
  });

  test("to read-only ends an approval that has not been used", async () => {
    const box = await sandbox([{ calls: [shell("touch a"), shell("touch b")] }, "ok"]);
    const approver = { ask: async (questions) => questions.map(({ call }) => ({ id: call.id, choice: "approve" })) };
    const agent = await agentIn(box, { yes: false, save: true, approver });
    agent.subscribe(({ state }) => state?.status === "running" && agent.setMode("read-only"));
    await agent.send("go");
    await agent.close();
    expect(["a", "b"].map(box.has)).toEqual([true, false]);
  });

  test("lasts through a chat's resume with the conversation's rules, but not into a run or past a flag", async () => {
    const box = await sandbox(() => "ok");
    const consentOf = async (options, act = (_) => {}) => {
      const notices = [];
      const onEvent = ({ type, text }) => type === "notice" && notices.push(text);
      const agent = await agentIn(box, { yes: false, save: true, onEvent, ...options });
      const found = agent.dispatcher.policy.conversationConsent;
      await agent.send("go");
      act(agent);
      await agent.close();
      return { ...found, notices };
    };
    const rules = ["shell(make)"];
    await consentOf({ keepsConsent: true, acceptEdits: true }, (agent) => agent.dispatcher.policy.allow(rules));
    expect(await consentOf({ continue: true })).toEqual({ mode: "ask", rules: [], notices: [] });
    const chat = { continue: true, keepsConsent: true };
    const notices = [expect.stringMatching(/edits are accepted.*shell\(make\)/)];
    expect(await consentOf(chat)).toEqual({ mode: "accept-edits", rules, notices });
    expect(await consentOf({ ...chat, readOnly: true })).toMatchObject({ mode: "read-only", rules });
  });
});

test("where nothing could be undone, edits are not accepted, and accepting them is not offered", async () => {
  const box = await sandbox([{ calls: [write("a", "")] }, "ok"], { config: { accept_edits: true } });
  vi.stubEnv("XDG_CONFIG_HOME", `${box.home}/.config`);
  await expect(agentIn(box, { yes: false, acceptEdits: true })).rejects.toThrow("could not be undone");
  const ask = vi.fn(async () => []);
  const agent = await agentIn(box, { yes: false, config: true, approver: { ask } });
  expect(agent.events.heldNotices).toEqual([expect.stringContaining("accept_edits does not apply")]);
  expect(agent.status()).toMatchObject({ mode: "ask", nextMode: "read-only" });
  await agent.send("go");
  await agent.close();
  expect([box.has("a"), ask.mock.calls.length]).toEqual([false, 1]);
  expect(JSON.stringify(ask.mock.calls)).not.toContain("isEdit");
});

describe("a queued message", () => {
  const HELD = expect.stringMatching(/^Not executed: the user .*message/);

  test("holds back the actions that have not started, but no read, and only until it is sent", async () => {
    const look = { name: "read_file", input: { path: "r" } };
    const first = () => {
      agent.queue("Leave a alone");
      return { calls: [write("a", ""), look, shell("touch b")] };
    };
    const box = await sandbox([first, { calls: [write("c", "")] }, "ok"], { files: { r: "R" } });
    const agent = await agentIn(box);
    await agent.send("go");
    await agent.close();
    expect(box.results()).toEqual([HELD, "1\tR", HELD]);
    expect(["a", "b", "c"].map(box.has)).toEqual([false, false, true]);
  });

  test.each([
    ["a command", true],
    ["nothing, and was typed before the turn began", false],
  ])("holds back actions from behind %s", async (_, isBehindCommand) => {
    const order = [];
    const command = { text: "/model", command: async () => `${order.push(box.server.requests.length)}` };
    const first = () => {
      if (isBehindCommand) for (const it of [command, { text: "Leave a alone" }]) queue.enter(it);
      return { calls: [read("r")] };
    };
    const edits = ({ body }) => (JSON.stringify(body).includes("Leave a") ? "ok" : { calls: [write("a", "")] });
    const box = await sandbox([first, edits, edits, edits], { files: { r: "R" } });
    const agent = await agentIn(box);
    const screen = { print() {}, draw() {}, conversation: { begin() {}, end() {} }, bell: { ringIfAway() {} } };
    const queue = new SubmissionQueue(agent, screen, () => {});
    for (const it of isBehindCommand ? [{ text: "go" }] : [command, { text: "go" }, { text: "Leave a alone" }])
      queue.enter(it);
    await expect.poll(() => queue.busy).toBe(false);
    await agent.close();
    expect([box.has("a"), order, box.server.requests.length]).toEqual(
      isBehindCommand ? [false, [2], 3] : [false, [0], 2],
    );
  });

  test("closes an open gate, whatever it asked about", async () => {
    const secret = { name: "read_file", input: { path: ".env" } };
    const box = await sandbox([{ calls: [write("a", ""), secret] }, "ok"], { files: { ".env": "A=1" } });
    const ask = (_, signal) =>
      new Promise((resolve) => {
        signal.addEventListener("abort", () => resolve([]));
        agent.queue("Wait");
      });
    const agent = await agentIn(box, { yes: false, approver: { ask } });
    await agent.send("go");
    await agent.close();
    expect(box.results()).toEqual([HELD, HELD]);
  });

  test("holds back a task's actions, and a program's later ones", async () => {
    const inTask = () => {
      agent.queue("Wait");
      return { calls: [write("a", "")] };
    };
    const code = `await tools.pause({ footprint: { writes: [] } }); await tools.write_file({ path: "b", content: "" });`;
    const main = [{ calls: [delegate(task("t"))] }, { calls: [{ name: "run_program", input: { code } }] }];
    const box = await sandbox(conversations({ main, t: [inTask] }));
    const pause = probe("pause");
    const prepare = (input) => pause.prepare({ ...input, run: () => agent.queue("Wait again") });
    const agent = await agentIn(box, { tools: [{ ...pause, prepare }], programs: true });
    await agent.send("go");
    await agent.close();
    expect(requestsOf(box, "t")[1].results[0].text).toEqual(HELD);
    expect(requestsOf(box, "main")[2].results[0].text).toMatch(/the user .*message/);
    expect(["a", "b"].map(box.has)).toEqual([false, false]);
  });
});
