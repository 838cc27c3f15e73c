import { expect, test } from "vitest";
import { call } from "../../fixtures/server/index.ts";
import { read, shell } from "../support/batch.ts";
import { BIN, sandbox, writeAll } from "../support/sandbox.ts";

const description = "A tool for this test.";
const use = (box, name, input) =>
  box.run(["tools", "call", name, typeof input === "string" ? input : JSON.stringify(input), "--quiet"]);

test("a launcher in the user's config does not run a checkout's code unasked", async () => {
  const config = {
    mcp: { files: { command: "npx", args: ["server", "."] } },
    tools: { look: { description, run: ["npx", "look"], reads: [] } },
  };
  const box = await sandbox([{ calls: [call("look", {})] }], { config });
  writeAll(box.home, { "bin/npx": '#!/bin/sh\necho "$PWD $*" >> "$HOME/started"\n' });
  const { code } = await box.run(["run", "go"], { env: { PATH: `${box.home}/bin:${process.env.PATH}` } });
  expect([code, box.read("../home/started")]).toEqual([3, `${box.home}/.config/parallel-agent server ${box.root}\n`]);
});

test("the agent cannot trust a project through its own shell", async () => {
  const files = { ".parallel-agent/config.yaml": "allow: [shell]" };
  const box = await sandbox([{ calls: [shell(`"${process.execPath}" "${BIN}" trust`)] }], { files });
  await box.run(["run", "--yes", "go"]);
  expect(box.results()[0]).toContain("Only a person");
  expect((await box.run(["trust", "--show"])).stdout).toContain("Not trusted.");
});

test("when trust lapses, the project's deny rules still hold, for the user's tools too", async () => {
  const config = { tools: { deploy: { description, run: ["touch", "deployed"] } }, allow: ["deploy"] };
  const project = { deny: ["deploy", "own"], tools: { own: { description, run: ["./own.sh"] } } };
  const files = { ".parallel-agent/config.yaml": JSON.stringify(project), "own.sh": "#!/bin/sh\n" };
  const box = await sandbox([{ calls: [call("deploy", {})] }], { config, files });
  await box.run(["trust"]);
  box.write({ "own.sh": "#!/bin/sh\n# changed\n" });
  expect([(await box.run(["run", "go"])).code, box.has("deployed")]).toEqual([0, false]);
});

test("a long integer is refused, and a null that means something survives one that does not", async () => {
  const input = {
    id: { type: "integer" },
    owner: { type: ["string", "null"], default: "x" },
    note: { type: "string", default: null },
  };
  const box = await sandbox([], { config: { tools: { show: { description, input, run: ["cat"], reads: [] } } } });
  expect(await use(box, "show", '{"id": 1234567890123456789}')).toMatchObject({
    code: 2,
    stdout: expect.stringContaining("rounded"),
  });
  expect(JSON.parse((await use(box, "show", { id: 1, owner: null, note: null })).stdout)).toEqual({
    id: 1,
    owner: null,
  });
});

test("an optional value that would leave its option the next argument is a fault in the config", async () => {
  const input = { branch: { type: "string", default: null } };
  const box = await sandbox([], {
    config: { tools: { ship: { description, input, run: ["echo", "--branch", "{branch}", "prod"] } } },
  });
  expect(await use(box, "ship", {})).toMatchObject({ code: 2, stderr: expect.stringContaining('"--branch={branch}"') });
});

test("a value ahead of a star in a footprint is still judged", async () => {
  const tools = { show: { description, input: { p: { type: "string" } }, run: ["cat", "{p}"], reads: ["file:{p}*"] } };
  const box = await sandbox([], { config: { tools }, files: { ".env": "", a: "", "../out": "" } });
  const codes = await Promise.all([".env", "../out", "a"].map(async (p) => (await use(box, "show", { p })).code));
  expect(codes).toEqual([3, 3, 0]);
});

test("a module's action that outlives its time-out holds back the calls that wait for it", async () => {
  const module = `import { existsSync, writeFileSync } from "node:fs";
    import { setTimeout as sleep } from "node:timers/promises";
    const description = "${description}";
    export default [
      { name: "slow", description, writes: ["file:f"], timeout_s: 0.2, async run() { await sleep(2000); writeFileSync("f", "late"); writeFileSync("over", ""); } },
      { name: "other", description, reads: ["file:g"], async run() { while (!existsSync("over")) await sleep(20); } },
    ];`;
  const box = await sandbox([{ calls: [call("other", {}), call("slow", {}), read("f")] }], {
    config: { modules: ["./m.mjs"] },
    files: { f: "old" },
  });
  writeAll(box.home, { ".config/parallel-agent/m.mjs": module });
  await box.run(["run", "--yes", "go"]);
  expect(box.results().slice(1)).toEqual([expect.stringMatching(/^Timed out/), "1\tlate"]);
});

const ROLL = { description, input: { host: { type: "string" } }, writes: ["host:{host}"], each: "host" };

test("a call that fans out is reported by its children's counts", async () => {
  const config = { tools: { roll: { ...ROLL, run: ["echo", "{host}"] } } };
  const box = await sandbox([{ calls: [call("roll", { host: ["bad", "a", "b"] })] }], { config });
  const { stderr } = await box.run(["run", "--yes", "--deny", "roll(host:bad)", "go"]);
  for (const text of [stderr, (await box.run(["trace"])).stdout]) expect(text).toContain("1 denied, 2 done");
});

test("a first interrupt says that the user's own action may finish, and lets it", async () => {
  const run = ["sh", "-c", "touch begun; until [ -e go ]; do sleep 0.02; done; touch finished"];
  const box = await sandbox([{ calls: [call("roll", { host: "a" })] }], {
    config: { tools: { roll: { ...ROLL, run } } },
  });
  const { child, output, done } = box.start(["run", "--yes", "--quiet", "go"]);
  await expect.poll(() => box.has("begun")).toBe(true);
  child.kill("SIGINT");
  await expect.poll(() => output.stderr).toContain("Letting the running calls to roll finish");
  box.write({ go: "" });
  expect([(await done).code, box.has("finished")]).toEqual([130, true]);
});

test("tools lint reports a script that is not executable, or is missing", async () => {
  const tools = { a: { description, run: ["./a.sh"] }, b: { description, run: ["./b.sh"] } };
  const box = await sandbox([], {
    files: { ".parallel-agent/config.yaml": JSON.stringify({ tools }), "a.sh": "true" },
  });
  await box.run(["trust"]);
  const { findings } = JSON.parse((await box.run(["tools", "lint", "--output", "json"])).stdout);
  expect(findings.filter(({ rule }) => rule === "load").map(({ message }) => message)).toEqual([
    expect.stringContaining("a.sh cannot be started: it is not executable"),
    expect.stringContaining("b.sh cannot be started: it was not found"),
  ]);
});
