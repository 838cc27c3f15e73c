import {
  chmodSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { edit, latch, read, shell, times, write } from "../support/batch.ts";
import { isRunning } from "../support/processes.ts";
import { BIN, sandbox } from "../support/sandbox.ts";

const GO = ["run", "--yes", "go"];
const AGAIN = ["run", "--yes", "--continue", "again"];
const folderOf = (box) => join(box.home, ".local/state/parallel-agent/conversations");
const journalOf = (box) => join(folderOf(box), readdirSync(folderOf(box))[0], "journal.jsonl");
const json = async (box, ...args) => JSON.parse((await box.run([...args, "--output", "json"])).stdout);

describe("after kill -9", () => {
  test("finished calls keep their results, begun ones are possibly run, and the rest were not executed", async () => {
    const hold = "echo x >> count; while [ ! -e release ]; do sleep 0.05; done";
    const box = await sandbox([
      { thinking: "hm", calls: [write("a", "A"), shell(`echo $$ > pid; ${hold}`), write("b", "B")] },
    ]);
    const { child, done } = box.start(GO);
    await expect.poll(() => box.has("count")).toBe(true);
    child.kill("SIGKILL");
    await done;
    box.write({ release: "" });
    await expect.poll(() => isRunning(box.read("pid"))).toBe(false);

    expect((await box.run(AGAIN)).stderr).toContain("Possibly run before the agent stopped, and not run again: shell");
    expect(box.results()).toEqual([
      "Created a.",
      expect.stringMatching(/^Possibly run/),
      expect.stringMatching(/^Not executed:/),
    ]);
    expect([box.read("count"), box.has("b"), box.server.requests[1].userText]).toEqual(["x\n", false, "again"]);
  });

  test("at random moments, no action runs twice and the model is told the truth about each", async () => {
    // This model sends again whatever it is told was not executed.
    const all = times(30, (n) => String(n));
    const box = await sandbox(({ body }) => {
      const blocks = body.messages.flatMap(({ content }) => content);
      const resultOf = (id) => blocks.find(({ tool_use_id }) => tool_use_id === id).content;
      const sent = blocks.filter(({ type, id }) => type === "tool_use" && !resultOf(id).startsWith("Not executed:"));
      const left = all.filter((n) => !sent.some(({ input }) => input.command === `echo ${n} >> log`));
      const calls = left.slice(0, 6).map((n) => shell(`echo ${n} >> log`));
      return calls.length > 0 ? { thinking: "hm", calls } : "finished";
    });
    await box.run([...GO, "--max-turns", "1"]);
    for (const moment of fc.sample(fc.integer({ min: 1, max: 16 }), { seed: 9, numRuns: 10 })) {
      const { child, output, done } = box.start([...AGAIN, "--output", "jsonl"]);
      child.stdout.on("data", () => output.stdout.split("\n").length > moment && child.kill("SIGKILL"));
      await done;
    }
    expect((await box.run(AGAIN)).stdout).toBe("finished\n");
    const log = box.read("log").trim().split("\n");
    const unsure = JSON.stringify(box.server.requests.at(-1).body).split("Possibly run").length - 1;
    expect(new Set(log).size).toBe(log.length);
    expect(log.length + unsure).toBeGreaterThanOrEqual(30);
  });
});

describe("the journal", () => {
  test("is the owner's alone, and has one writer at a time", async () => {
    const reply = latch();
    const box = await sandbox([() => reply.opened.then(() => "first")]);
    const first = box.start(GO);
    await expect.poll(() => box.server.requests.length).toBe(1);
    expect(await box.run(AGAIN)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(`in use by process ${first.child.pid}`),
    });
    reply.open();
    await first.done;
    expect((await box.run(AGAIN)).code).toBe(0);
    expect([journalOf(box), folderOf(box)].map((path) => statSync(path).mode & 0o77)).toEqual([0, 0]);
  });

  test.each([
    ["a line that is not JSON", (text) => text.replace(/\n\{"n":3/, "\n{oops"), "line 4 is not JSON"],
    ["a line that is missing", (text) => text.replace(/\n\{"n":3.*/, ""), "line 4 is record 4 where 3 belongs"],
    ["a newer version", (text) => text.replace(/"version":\d/, '"version":99'), "newer parallel-agent"],
  ])("with %s gets a clear message and is left untouched", async (_, damage, message) => {
    const box = await sandbox();
    await box.run(GO);
    const damaged = `${damage(readFileSync(journalOf(box), "utf8"))}{"torn`;
    writeFileSync(journalOf(box), damaged);
    for (const args of [AGAIN, ["trace"]])
      expect(await box.run(args)).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
    expect((await box.run(["sessions"])).stdout).toContain(message);
    expect(readFileSync(journalOf(box), "utf8")).toBe(damaged);
  });

  test("that fills the disk lets no action start, says so, and still resumes", async () => {
    const box = await sandbox([{ text: "x".repeat(20_000), calls: [read("a"), write("b", "B"), shell("touch c")] }], {
      files: { a: "A" },
    });
    const { stderr, code } = await box.bash("trap '' XFSZ; ulimit -f 16; agent run --yes -q go");
    expect([code, stderr]).toEqual([1, expect.stringMatching(/cannot be saved \(EFBIG/)]);
    expect([box.has("b"), box.has("c"), ...box.results()]).toEqual([
      false,
      false,
      "1\tA",
      ...times(2, () => expect.stringMatching(/^Not executed/)),
    ]);
    expect((await box.run(AGAIN)).stdout).toBe("done\n");
  });

  test("is not written with --no-save", async () => {
    const box = await sandbox([{ calls: [write("a", "A")] }]);
    expect(await json(box, ...GO, "--no-save")).toMatchObject({ session_id: null, result: "done" });
    expect(readdirSync(box.home)).not.toContain(".local");
  });

  test("lets the tools change on resume, by dropping old thinking between tool rounds", async () => {
    const box = await sandbox([
      { thinking: "hm", calls: [read("a")] },
      { thinking: "so", text: "done" },
    ]);
    await box.run(GO);
    expect((await box.run([...AGAIN, "--tools", "shell", "--system", "Be brief."])).code).toBe(0);
    const { tools, system, messages } = box.server.requests[2].body;
    expect([tools.length, system[0].text.endsWith("Be brief."), JSON.stringify(messages).includes("thinking")]).toEqual(
      [1, true, false],
    );
  });
});

test("conversations are listed by workspace, resumed by part of their id, and deleted", async () => {
  const box = await sandbox([], { files: { "sub/x": "" } });
  const ids = [];
  for (const args of [["old"], ["새 대화"], ["elsewhere", "--cwd", "sub"]])
    ids.push((await json(box, "run", ...args)).session_id);
  const titles = async (...flags) => (await json(box, "sessions", ...flags)).map(({ title }) => title);
  expect([await titles(), await titles("--all")]).toEqual([
    ["새 대화", "old"],
    ["elsewhere", "새 대화", "old"],
  ]);

  await box.run(["run", "--resume", ids[0].slice(-8), "more"]);
  expect(box.server.requests[3].body.messages[0].content[0].text).toBe("old");
  utimesSync(join(folderOf(box), ids[1], "journal.jsonl"), 0, 0);
  expect(await json(box, "sessions", "delete", "--older-than", "30")).toEqual({ deleted: [ids[1]] });
  await box.run(["sessions", "delete", ids[2]]);
  expect(readdirSync(folderOf(box))).toEqual([ids[0]]);
  expect(await box.run(["run", "--resume", "../x", "go"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("No conversation has"),
  });
});

test("a conversation is refused in another workspace, and follows its own when that is moved", async () => {
  const box = await sandbox([], { files: { "old/x": "" } });
  const { session_id } = await json(box, ...GO, "--cwd", "old");
  expect(await box.run([...GO, "--resume", session_id])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("--cwd"),
  });
  renameSync(join(box.root, "old"), join(box.root, "new"));
  await box.run([...GO, "--resume", session_id, "--cwd", "new"]);
  expect(box.server.requests[1].body.system[0].text).toContain(join(box.root, "new"));
  expect(await json(box, "sessions", "--cwd", "new")).toMatchObject([{ id: session_id, turns: 2 }]);
});

test("neither a run without a key nor an undo changes what --continue finds", async () => {
  const box = await sandbox([{ calls: [write("a", "A")] }]);
  await box.run(GO);
  const { session_id } = await json(box, ...GO);
  await box.run(GO, { env: { ANTHROPIC_API_KEY: "" } });
  await box.run(["undo"]);
  expect([box.has("a"), (await json(box, ...AGAIN)).session_id]).toEqual([false, session_id]);
});

test("a resumed conversation keeps its model, unless another is named", async () => {
  const box = await sandbox();
  for (const args of [[...GO, "--model", "claude-haiku-4-5"], AGAIN, [...AGAIN, "--model", "claude-sonnet-5"]])
    await box.run(args);
  expect(box.server.requests.map(({ body }) => body.model)).toEqual([
    "claude-haiku-4-5",
    "claude-haiku-4-5",
    "claude-sonnet-5",
  ]);
});

test("new flags apply at once to a conversation that stopped in the middle of a tool round", async () => {
  const box = await sandbox([{ thinking: "hm", calls: [read("a")] }]);
  await box.run([...GO, "--max-turns", "1"]);
  await box.run([...AGAIN, "--system", "Be brief."]);
  expect(box.server.requests[1].body.system[0].text).toMatch(/Be brief\.$/);
});

describe("undo", () => {
  test("stays at a turn while one of its files is left, until told to skip it", async () => {
    const box = await sandbox([{ calls: [write("a", "A")] }, "done", { calls: [write("b", "B"), write("c", "C")] }]);
    for (const args of [GO, AGAIN]) await box.run(args);
    box.write({ b: "mine", c: "mine" });
    expect((await box.run(["undo"])).stdout).toContain("undo --skip");
    box.write({ b: "B" });
    await box.run(["undo"]);
    await box.run(["undo", "--skip"]);
    expect([box.has("a"), box.has("b"), box.read("c")]).toEqual([true, false, "mine"]);
    await box.run(["undo"]);
    expect(box.has("a")).toBe(false);
  });

  test("keeps one copy of a large file for a turn, however many edits it had", async () => {
    const a = `0${"\n".repeat(2 ** 20)}`;
    const box = await sandbox([{ calls: times(5, (n) => edit("a", `${n}`, `${n + 1}`)) }], { files: { a } });
    await box.run(GO);
    expect(readdirSync(join(journalOf(box), "../undo"))).toHaveLength(1);
    await box.run(["undo"]);
    expect(box.read("a") === a).toBe(true);
  });

  test("goes back a turn at a time, byte for byte, past turns that changed nothing", async () => {
    const original = "\ufeffone\r\ntwo";
    const script = [
      { calls: [edit("a", "one", "1"), edit("a", "two", "2")] },
      "done",
      { calls: [edit("a", "1", "I"), write("new/b", "B")] },
    ];
    const box = await sandbox(script, { files: { a: original } });
    chmodSync(join(box.root, "a"), 0o755);
    for (const args of [GO, GO, AGAIN]) await box.run(args);
    expect((await box.run(["undo"])).stdout.split("\n").slice(1).sort()).toEqual(["", "removed  new/b", "restored a"]);
    expect([box.read("a"), box.has("new/b")]).toEqual(["\ufeff1\r\n2", false]);
    await box.run(["undo"]);
    expect([box.read("a"), statSync(join(box.root, "a")).mode & 0o777]).toEqual([original, 0o755]);
    expect((await box.run(["undo"])).stdout).toMatch(/^Nothing to undo/);
    await box.run(AGAIN);
    expect(box.server.requests.at(-1).userText).toMatch(/I undid.*"a".*\nagain/);
  });

  test("leaves and names a file that has changed since, and the commands that it cannot revert", async () => {
    const calls = [
      write("mine", "agent"),
      write("gone", "agent"),
      write("kept", "agent"),
      shell("touch made"),
      shell("ls"),
    ];
    const box = await sandbox([{ calls }], { files: { mine: "old", gone: "old", kept: "old" } });
    await box.run(GO);
    box.write({ mine: "the user's work" });
    rmSync(join(box.root, "gone"));
    mkdirSync(join(box.root, "gone"));
    const { files, not_reverted } = await json(box, "undo");
    expect(Object.fromEntries(files.map(({ path, status }) => [path, status]))).toEqual({
      mine: "left",
      gone: "left",
      kept: "restored",
    });
    expect([not_reverted, box.read("mine"), box.read("kept")]).toEqual([
      [{ name: "shell", summary: "touch made" }],
      "the user's work",
      "old",
    ]);
  });
});

describe("trace", () => {
  const script = [
    { error: { status: 529, headers: { "retry-after-ms": "0" } } },
    { thinking: "hm", calls: [write("a", "A"), shell("cat a; exit 1"), shell("./deploy")] },
    { calls: [read("a")] },
  ];

  test("tells what each call did, what it waited for, and the critical path", async () => {
    const box = await sandbox(script);
    await box.run(GO);
    const trace = await json(box, "trace");
    expect(trace).toMatchObject({
      calls: 4,
      calls_per_reply: 2,
      turns: [{ prompt: "go", stop_reason: "end_turn" }],
      requests: [{ attempts: 2 }, {}, {}],
    });
    expect(trace.requests[0].calls).toMatchObject([
      { status: "done", critical: true, input: { path: "a" } },
      { status: "failed", critical: true, after: 1, result: "A\nExit code 1." },
      { status: "skipped", critical: false },
    ]);
    expect(trace.cache_hit_rate).toBeGreaterThan(0.5);
    expect((await box.run(["trace"])).stdout).toMatch(
      /\* 2 shell cat a.*█.*failed: Exit code 1.*2\.0 per reply.*saved/s,
    );
    expect((await box.run(["trace", "--call", "2"])).stdout).toMatch(/"command": "cat a; exit 1".*Result:\nA\n/s);
  });

  test("prints every request exactly as it was sent", async () => {
    const box = await sandbox(script.slice(1));
    await box.run(GO, { input: "piped" });
    await box.run([...AGAIN, "--disable-parallel"]);
    const printed = await Promise.all(["1", "2", "3", "last"].map((number) => box.run(["trace", "--request", number])));
    expect(printed.map(({ stdout }) => stdout)).toEqual(
      box.server.requests.map(({ body }) => `${JSON.stringify(body)}\n`),
    );
  });
});

test("a conversation that cannot be read is skipped with a warning", async () => {
  const box = await sandbox([{ calls: [write("a", "x")] }]);
  await box.run(GO);
  // Root can read any file whatever its mode, but nobody can follow a link to itself.
  mkdirSync(join(folderOf(box), "broken"));
  symlinkSync("journal.jsonl", join(folderOf(box), "broken/journal.jsonl"));
  for (const args of [["sessions"], ["trace"], ["undo"], AGAIN])
    expect(await box.run(args)).toMatchObject({ code: 0, stderr: expect.stringContaining("broken cannot be read") });
  expect([box.has("a"), (await box.run(["trace", "broken"])).code]).toEqual([false, 2]);
});

test("a run under nohup outlives a hang-up", async () => {
  const reply = latch();
  const box = await sandbox([() => reply.opened.then(() => "still here")]);
  const { child, done } = box.start(GO, { command: ["nohup", process.execPath, BIN] });
  await expect.poll(() => box.server.requests.length).toBe(1);
  child.kill("SIGHUP");
  reply.open();
  expect(await done).toMatchObject({ code: 0, stdout: "still here\n" });
});

test("a code cache that cannot be written whole leaves no file behind", async () => {
  const box = await sandbox();
  expect((await box.bash("ulimit -f 16; XDG_CACHE_HOME=$PWD/cache agent --help")).code).toBe(0);
  expect(readdirSync(join(box.root, "cache/parallel-agent"))).toEqual([]);
});
