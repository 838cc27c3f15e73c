import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { parseConfig } from "../../src/config/layer.ts";
import { success } from "../../src/contract/call.ts";
import { NO_JOURNAL } from "../../src/contract/journal.ts";
import { Hooks } from "../../src/hooks/hooks.ts";
import { scratch, writeAll } from "../support/sandbox.ts";

const { signal } = new AbortController();

/** The hooks of a trusted project, without an agent around them. */
function open(event, ...handlers) {
  const root = scratch({ "guard.sh": "", a: "" });
  const config = JSON.stringify({ hooks: { [event]: [{ hooks: handlers }] } });
  const warnings = [];
  const caller = { emit: ({ text }) => warnings.push(text), journal: NO_JOURNAL };
  const session = { id: "s", source: "startup", permissionMode: () => "default", caller: () => caller };
  const all = new Hooks(parseConfig(config, "config.yaml", "project", root).hooks, root);
  const subject = (name = "shell", input = { command: "ls" }) => ({
    call: { id: "c", name, input },
    tool: { name, origin: "built-in" },
    declaration: {},
    caller,
  });
  const log = () => readFileSync(join(root, "log"), "utf8");
  return { root, hooks: all.forSession(session), close: () => all.close(), subject, warnings, log };
}

test("a guard that blocks on failure also blocks when its script has changed", async () => {
  const { root, hooks, subject } = open("PreToolUse", { command: "sh guard.sh", onFailure: "block" });
  writeAll(root, { "guard.sh": "true" });
  expect((await hooks.beforeCall(subject(), signal)).block).toContain("not trusted");
});

test("a guard's refusal counts although it then crashes", async () => {
  const { hooks, subject } = open("PreToolUse", { command: `echo '{"decision":"block","reason":"no"}'; exit 1` });
  expect((await hooks.beforeCall(subject(), signal)).block).toBe("no");
});

test("a broken Stop hook does not send the model back to work", async () => {
  const { hooks } = open("Stop", { command: "exit 1", onFailure: "block" });
  expect((await hooks.beforeStop("", false, signal)).block).toBeUndefined();
});

test("a hook that prints without end is stopped", async () => {
  const { hooks, warnings } = open("Stop", { command: "head -c 60000000 /dev/zero" });
  await hooks.beforeStop("", false, signal);
  expect(warnings).toEqual([expect.stringContaining("printed too much")]);
});

test("after a call, hooks run one at a time, and one that is listed twice runs once", async () => {
  const commands = ["sleep 0.05; echo 1 >> log", "echo 2 >> log", "echo 2 >> log"];
  const { hooks, subject, log } = open("PostToolUse", ...commands.map((command) => ({ command })));
  await hooks.afterCall(subject(), success("ok"), signal);
  expect(log()).toBe("1\n2\n");
});

test("a guard is told the file that a link leads to", async () => {
  const { root, hooks, subject, log } = open("PreToolUse", { command: "cat > log" });
  symlinkSync("a", join(root, "link"));
  await hooks.beforeCall(subject("read_file", { path: "link" }), signal);
  expect(JSON.parse(log()).tool_input.file_path).toBe(join(root, "a"));
});

test("a hook's if chooses a command whose program is not known yet", () => {
  const { hooks, subject } = open("PreToolUse", { command: "true", if: "Bash(git *)" });
  const isChosen = (command) => hooks.match("PreToolUse", subject("shell", { command }));
  expect(["$PROGRAM push", "ls"].map(isChosen)).toEqual([true, false]);
});

test("a hook in the background is stopped at the end", async () => {
  const { hooks, close } = open("Stop", { command: "sleep 120", async: true });
  await hooks.beforeStop("", false, signal);
  vi.useFakeTimers({ toFake: ["setTimeout"] });
  const closed = close();
  vi.runAllTimers();
  vi.useRealTimers();
  await expect(closed).resolves.toBeUndefined();
});
