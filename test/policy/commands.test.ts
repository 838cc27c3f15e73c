// These tests judge commands, and run none.
import { rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { identitiesOf } from "../../src/dispatch/consent.ts";
import { Policy } from "../../src/policy/policy.ts";
import { shellSetup, shellTool } from "../../tools/built-in/shell/shell.ts";
import { check } from "../support/batch.ts";
import { COMMIT_ALL, sh } from "../support/git.ts";
import { scratch } from "../support/sandbox.ts";
import { sandboxed, withSandbox } from "../support/walls.ts";

const FILES = ["a", ".env", "sub/c.ts", "sub/deep/a", "sub/only/a", "odd/-rf", "loop/a", "../outside"];

/** In `command`, ROOT stands for the workspace. With `value`, it is one run of an `each`. */
async function prepare(command, { value, mode = "off", ...input } = {}) {
  const root = join(scratch(Object.fromEntries(FILES.map((name) => [`work/${name}`, ""]))), "work");
  symlinkSync("../../outside", join(root, "sub/out"));
  symlinkSync("sub/deep", join(root, "link"));
  const setup = shellSetup({ workspace: root, mode }, console.warn);
  onTestFinished(() => setup.close());
  const tool = shellTool(setup, { each: true });
  const call = await tool.prepare({ command: command.replace("ROOT", root), each: value && [value], ...input });
  return { root, ...(value ? await call.children[0].prepare() : call) };
}

function decide({ root, ...call }, permissions = {}) {
  const identities = identitiesOf(root, call.footprint);
  return new Policy({ root }, permissions).decide({ names: ["shell"], identities, ...call });
}

test.each([
  ["git -C sub log -- c.ts", "git -C sub log -- *.ts"],
  ["git -C sub diff --stat -- c.ts", "git -C sub diff --stat -- out"],
  ["grep x a -e y", "grep x a -e sub/c*"],
  ["grep -e x a", "grep -e x .env"],
  ["cat -- a", "cat -- .env"],
  ["test -f a", "test -f a -a -v b"],
  ["git tag --sort=refname", "git tag --sort=signature"],
  ["tail +1 a", "tail +1f a"],
  ["rg --files sub", "rg key sub"],
  ["cd p; cd q; cd r; ls", "cd p; cd q; cd r; cd s; ls"],
  ["cd p/p && ls", `cd ${"p/".repeat(600)} && ls`],
  ["cd sub || cat a", "cd sub || cat ../outside"],
  ["cd link && ls", "cd link/../only && ls"],
  ["cd ROOT/link && ls", "cd ROOT/link/../only && ls"],
  ["cd sub && ls", "CDPATH=.. cd sub && ls"],
  ["cat '~/a'", "cat ~/a"],
  ["ls a", "ls a\u0001"],
  ["ls; ls", "ls; fi"],
  ["ls >&2", "ls > 2"],
  ["timeout 5 ls", "PATH=. timeout 5 ls"],
])("%j is harmless, and its like is not (%#)", async (harmless, other) => {
  expect([decide(await prepare(harmless)).kind, decide(await prepare(other)).kind]).toEqual(["allow", "ask"]);
});

test("a line whose glob has come to match more than can be judged asks, and runs alone", async () => {
  const call = await prepare("ls loop/*/*/*");
  expect(decide(call).kind).toBe("allow");
  for (const name of "bcdefghijklmn") symlinkSync(".", join(call.root, "loop", name));
  expect(call.redeclare().footprint).toEqual({ access: "write" });
  expect(decide({ ...call, ...call.redeclare() }).kind).toBe("ask");
});

test("a line is judged again once an earlier call has removed the folder of its cd", async () => {
  const call = await prepare("cd odd; cat ../a");
  expect(decide(call).kind).toBe("allow");
  rmSync(join(call.root, "odd"), { recursive: true });
  expect(decide({ ...call, ...call.redeclare() }).kind).toBe("ask");
});

test.each([
  ["npm test", "npm test; cat *.none"],
  ["rm *", "cd odd && rm *"],
  ["sed -i *", "sed -i s/a/b/ ../outside"],
  ["git *", "git fetch origin +a:b"],
  ["git *", "git checkout main gone.txt"],
  ["git *", "git checkout c.ts; cd sub; git checkout c.ts"],
  ["gh *", "gh api repos -f name=a"],
  ["A=* make", "A=$1 make", "b"],
  ["ls *", "ls > $1", "/dev/null b"],
])("shell(%s) does not allow %s", async (pattern, command, value?) => {
  expect(decide(await prepare(command, { value }), { allow: [`shell(${pattern})`] }).kind).toBe("ask");
});

test.each([
  ["shell(rm *)", "eval rm a"],
  ["shell(*| sh)", "echo ls | sh"],
  ["shell(workspace-write: rm *)", "rm a"],
  ["read_file(gone.txt)", "pushd sub && cat gone.txt"],
  ["read_file(sub/c.ts)", "cd sub && bash -c 'base64 c.ts'"],
  ["read_file(~/notes)", "cat $HOME/notes"],
  ["read_file(.env)", "base64 .en?"],
])("%s denies %s", async (rule, command) => {
  expect(decide(await prepare(command), { yes: true, deny: [rule] }).kind).toBe("deny");
});

test("a star in a command is no wildcard in the rule that is offered", async () => {
  expect(decide(await prepare("make '*'")).rules).toEqual(["shell(make '\\*')"]);
});

test.each([
  ["words", `ls ${"a ".repeat(5001)}`],
  ["globs", `ls ${"a* ".repeat(101)}`],
  ["commands", "ls;".repeat(1001)],
  ["levels", `ls ${"$(ls ".repeat(60)}${")".repeat(60)}`],
  ["characters in all its runs", `ls "$1" ${"a".repeat(10_000)}`, Array(101).fill("a")],
])("a line with too many %s is refused", async (_, command, each?) => {
  await expect(prepare(command, { each })).rejects.toThrow("Write it to a script");
});

test("scripts within scripts are followed only a few levels down", async () => {
  expect((await prepare(`${"eval ".repeat(50)}ls`)).target.deny.length).toBeLessThan(10);
});

test.each([
  ["auto", "remote-read"],
  ["trust", "read"],
])("under --sandbox %s, a scratch file makes a %s command a write, since nothing drops it", async (mode, access) => {
  const { footprint } = await prepare("make > /tmp/pa-out; tail /tmp/pa-out", { mode, access });
  expect(footprint.access).toBe("write");
});

test.each([
  ["cat a", false],
  ["git add a", false],
  ["git add dist", false],
  ["git add -f dist", true],
  ["cat < report.xml", true],
  ["cat *.xml", true],
  ["cd p; cd q; cd r; cd s; cat a", true],
  ["git add '*.xml'", true],
  ["git -C sub add a", true],
])("whether %s may use the files that a check left unwritten: %s", async (command, expected) => {
  const { root, mayUse } = await prepare(command);
  const dropped = [
    { path: join(root, "report.xml"), kind: "untracked" },
    { path: join(root, "dist/app"), kind: "ignored" },
  ];
  expect(mayUse(dropped)).toBe(expected);
});

withSandbox("a command that the sandbox would mislead runs outside it", () => {
  test.each([
    ["cat ../outside", "read", "reads outside the workspace"],
    ["cat .env.example .env", "read", "reads a secret"],
    ["cat /usr/bin/env", "write", "reads outside the workspace"],
    ["git archive HEAD", "read", "can print secrets from git's history"],
    ["mine", "read", "calls your bash function mine"],
    ["ROOT/../outside", "read", "names a path that the sandbox hides"],
  ])("%s, sent as %s, asks because it %s", async (command, access, concern) => {
    vi.stubEnv("BASH_FUNC_mine%%", "() { true; }");
    expect(decide(await prepare(command, { mode: "auto", access })).concern).toContain(concern);
  });

  test("so does harmless git above the workspace, if the sandbox hides the history", async () => {
    const top = scratch({ "sub/denied": "private" });
    sh(top, COMMIT_ALL);
    const { run } = sandboxed({ top, subfolder: "sub", permissions: { deny: ["read_file(denied)"] } });
    expect(await run(check("git -C .. log"))).toEqual([expect.stringContaining("reads outside the workspace")]);
  });
});
