// `npm run test:live` runs these tests against the server, key and model that the ANTHROPIC_ variables name.
// The tasks are easy, and the first call is forced where a test needs one, so that a small model can pass them.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { expect, test } from "vitest";
import { BIN, scratch } from "../support/sandbox.ts";

const PASSED_ON = /^(ANTHROPIC_.*|(HTTPS?|NO)_PROXY|NODE_EXTRA_CA_CERTS|PATH)$/i;
const LIMITS = ["--max-tokens", "1500", "--max-turns", "6"];

/** A workspace and a home folder of their own, so that the user's config and files stay out of the test. */
function workspace(files = {}) {
  const cwd = scratch(files);
  const passed = Object.entries(process.env).filter(([name]) => PASSED_ON.test(name));
  const env = { ...Object.fromEntries(passed), HOME: scratch(), LANG: "C.UTF-8" };
  const command = (...args) =>
    execa(process.execPath, [BIN, ...args], { cwd, env, extendEnv: false, stdin: "ignore", reject: false });
  const json = async (...args) => {
    const { stdout, stderr, exitCode } = await command(...args, "--output", "json");
    // These codes mean that the request or the set-up failed, whatever the model did.
    if (exitCode === 1 || exitCode === 2) throw new Error(stderr);
    return { ...JSON.parse(stdout), exitCode };
  };
  return {
    command,
    json,
    run: (prompt, ...flags) => json("run", prompt, ...LIMITS, ...flags),
    read: (path) => readFileSync(join(cwd, path), "utf8"),
    list: () => readdirSync(cwd),
  };
}

const forcing = (tool) => ["--tools", tool, "--tool-choice", tool];

test("the model and its server pass check", async () => {
  const { verdicts, exitCode } = await workspace().json("check");
  expect(verdicts.filter(({ ok }) => !ok)).toEqual([]);
  expect(exitCode).toBe(0);
});

test("the model answers from a file, and the server accepts the resumed conversation", async () => {
  const { run } = workspace({ "note.txt": "The door code is 4817. 문 비밀번호입니다.\n" });
  const first = await run(
    'Read the file with the path "note.txt". What is the door code in it?',
    ...forcing("read_file"),
  );
  expect(first).toMatchObject({ exitCode: 0, result: expect.stringContaining("4817") });
  const second = await run("Say the door code again.", "--continue", "--tools", "read_file");
  expect(second).toMatchObject({ exitCode: 0, result: expect.stringContaining("4817") });
});

test("a write needs approval, and undo reverts it", async () => {
  const { run, command, read, list } = workspace();
  const write = (...flags) => run('Write the word "hello" to the file a.txt.', ...forcing("write_file"), ...flags);
  expect((await write()).tool_calls[0].status).toBe("denied");
  expect(list()).toEqual([]);
  await write("--yes");
  expect(read("a.txt")).toMatch(/hello/i);
  await command("undo");
  expect(list()).toEqual([]);
});

test("the answer satisfies a schema", async () => {
  const schema = { type: "object", required: ["city"], properties: { city: { type: "string" } } };
  const { run } = workspace({ "schema.json": JSON.stringify(schema) });
  const answer = await run("Which city is the capital of France?", "--schema", "schema.json", "--tools", "get_time");
  expect(answer).toMatchObject({ exitCode: 0, result: { city: expect.stringMatching(/paris/i) } });
});

test("map gives each row its own answer", async () => {
  const { command, read } = workspace({ "in.csv": "나라\nFrance\nJapan\nEgypt\n" });
  const files = ["--input", "in.csv", "--out", "out.jsonl"];
  const { exitCode, stderr } = await command("map", "What is the capital of {나라}?", ...files, ...LIMITS);
  expect(exitCode, stderr).toBe(0);
  const rows = read("out.jsonl").trim().split("\n").map(JSON.parse);
  expect(rows.map(({ result }) => /Paris|Tokyo|Cairo/.exec(result)?.[0])).toEqual(["Paris", "Tokyo", "Cairo"]);
});

test("a delegated task's answer comes back in a tool result", async () => {
  const prompt = 'Delegate one read task with the title "capital" and the prompt "What is the capital of Japan?"';
  const { tool_calls } = await workspace().run(prompt, ...forcing("delegate"));
  expect(tool_calls[0]).toMatchObject({ name: "delegate", status: "done", output: expect.stringContaining("Tokyo") });
});
