import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { edit, read, shell, write } from "../support/batch.ts";
import { collector } from "../support/collector.ts";
import { sandbox } from "../support/sandbox.ts";
import { conversations, delegate, reportsIn, requestsOf, task } from "../support/tasks.ts";

const main = [{ calls: [delegate(task("a"), task("검토"))] }];

test("events name their task, trace draws a lane for each, and one undo reverts them all", async () => {
  const steps = {
    main,
    a: [{ calls: [edit("f", "1", "2"), shell("touch t")] }],
    검토: [{ calls: [write("g", "new")] }],
  };
  const box = await sandbox(conversations(steps), { files: { f: "1" } });
  const { stdout, stderr } = await box.run(["run", "--yes", "--output", "jsonl", "go"]);
  const events = stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(events).toContainEqual(expect.objectContaining({ type: "task", task: "task_2", title: "검토" }));
  expect(events).toContainEqual(expect.objectContaining({ type: "call", task: "task_2", name: "write_file" }));
  expect(events).toContainEqual(expect.objectContaining({ type: "task_end", task: "task_1", changed_files: ["f"] }));
  expect(stderr).toMatch(/\[검토\] done +write_file g/);

  expect((await box.run(["trace"])).stdout).toMatch(
    /delegate.*\n +task 1 a +[░█ ]+.*finished, 2 requests, 2 calls.*\n +task 2 검토/,
  );
  const sent = JSON.parse((await box.run(["trace", "--task", "1", "--request", "last"])).stdout);
  expect(sent).toEqual(requestsOf(box, "a").at(-1).body);
  expect(JSON.parse((await box.run(["trace", "--output", "json"])).stdout).usage).toEqual(events.at(-1).usage);

  const report = JSON.parse((await box.run(["undo", "--output", "json"])).stdout);
  expect([box.read("f"), box.has("g"), report.not_reverted]).toEqual([
    "1",
    false,
    [{ name: "shell", summary: "touch t" }],
  ]);
});

test("after kill -9 the parent gets the finished answer and the other task's changes, and nothing runs again", async () => {
  const hang = shell("echo x >> count; until [ -e stop ]; do sleep 0.05; done");
  const box = await sandbox(conversations({ main, 검토: [{ calls: [write("g", "new")] }, { calls: [hang] }] }));
  const { child, output, done } = box.start(["run", "--yes", "go"]);
  await expect
    .poll(() => box.has("count") && box.read("count") !== "" && output.stderr.includes("[a] finished"))
    .toBe(true);
  child.kill("SIGKILL");
  box.write({ stop: "" });
  await done;

  const { stderr } = await box.run(["run", "--continue", "go on"]);
  expect(reportsIn(box)).toMatchObject([
    { status: "finished", answer: "a done" },
    {
      status: "interrupted",
      changed_files: ["g"],
      other_actions: [expect.stringMatching(/^shell echo x.*possibly run/)],
    },
  ]);
  expect([box.read("count"), requestsOf(box, "검토").length]).toEqual(["x\n", 2]);
  expect(stderr).toContain("not run again: shell echo x");
});

test("the config picks the tasks' model and limits", async () => {
  const endless = Array(5).fill({ text: "Still looking.", calls: [read("f")] });
  const config = { delegate: { model: "claude-haiku-4-5", max_turns: 2 } };
  const box = await sandbox(conversations({ main, a: endless }), { config });
  await box.run(["run", "--effort", "high", "go"]);
  expect(requestsOf(box, "a").map(({ body }) => body.model)).toEqual(["claude-haiku-4-5", "claude-haiku-4-5"]);
  expect(reportsIn(box)[0]).toMatchObject({ error: "Stopped at delegate.max_turns 2.", answer: "Still looking." });
});

test("a task's call that nobody could approve sets the exit code", async () => {
  const box = await sandbox(conversations({ main, a: [{ calls: [write("g", "")] }] }));
  expect(await box.run(["run", "go"])).toMatchObject({
    code: 3,
    stderr: expect.stringContaining("--allow write_file"),
  });
});

test("a row of map is not offered delegate", async () => {
  const box = await sandbox([], { files: { "in.txt": "one\n" } });
  await box.run(["map", "{line}", "--input", "in.txt", "--out", "out.jsonl", "--tools", "*"]);
  const names = box.server.requests[0].body.tools.map(({ name }) => name);
  expect([names.includes("shell"), names.includes("delegate")]).toEqual([true, false]);
});

test("OpenTelemetry nests a task under its call, and the task's calls under the task", async () => {
  const { posts, env } = await collector();
  const box = await sandbox(conversations({ main, a: [{ calls: [read("f")] }] }), {
    env: { ...env, OTEL_EXPORTER_OTLP_PROTOCOL: "http/json" },
  });
  await box.run(["run", "go"]);
  const spans = posts.flatMap(({ body }) => JSON.parse(body).resourceSpans[0].scopeSpans[0].spans);
  const lineage = (span) =>
    span ? [span.name, ...lineage(spans.find(({ spanId }) => spanId === span.parentSpanId))] : [];
  expect(lineage(spans.find(({ name }) => name === "execute_tool read_file"))).toEqual([
    "execute_tool read_file",
    "invoke_agent task",
    "execute_tool delegate",
    "invoke_agent parallel-agent",
  ]);
  expect(JSON.stringify(spans)).not.toContain("검토");
});

test("a journal of version 1 is raised to version 3 when it is resumed, keeps its records, and can hold tasks", async () => {
  const box = await sandbox([{ calls: [delegate(task("a"))] }]);
  const folder = join(box.home, ".local/state/parallel-agent/conversations/20260101-000000-aaaa");
  const [header, ...records] = readFileSync(new URL("../../fixtures/journals/v1.jsonl", import.meta.url), "utf8").split(
    "\n",
  );
  const old = [JSON.stringify({ ...JSON.parse(header), root: box.root }), ...records].join("\n");
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "journal.jsonl"), old);
  expect((await box.run(["run", "--resume", "20260101-000000-aaaa", "go"])).code).toBe(0);
  expect(readFileSync(join(folder, "journal.jsonl"), "utf8").slice(0, old.length)).toBe(
    old.replace('"version":1', '"version":3'),
  );
  expect((await box.run(["trace", "20260101-000000-aaaa"])).stdout).toContain("task 1 a");
});
