import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { call } from "../../fixtures/server/index.ts";
import { costing, echo, hang, jsonLines, LINES, numbers, promptIn, RATE_LIMITED } from "../support/map.ts";
import { sandbox } from "../support/sandbox.ts";

const prompts = (box, from = 0) => box.server.requests.slice(from).map(promptIn);
const CSV = ["map", "{text}", "--input", "in.csv", "--out", "out.csv"];

test("with 429s, errors and two kills, every row comes out once and only rows in flight are asked again", async () => {
  const runs = [];
  let answers = 0;
  const script = (request, index) => {
    if (index === 100 || index === 200) runs.at(-1).child.kill("SIGKILL");
    if (index % 23 === 5) return RATE_LIMITED(2);
    if (index < 200 && index % 31 === 7) return { error: { status: 400 } };
    answers++;
    return echo(request);
  };
  const box = await sandbox(script, { files: { "in.txt": numbers(300) } });
  for (const code of ["SIGKILL", "SIGKILL", 0]) {
    runs.push(box.start(LINES));
    expect((await runs.at(-1).done).code).toBe(code);
  }
  const results = jsonLines(box.read("out.jsonl")).map(({ row, result }) => [row, result]);
  expect(results).toEqual(Array.from({ length: 300 }, (_, index) => [index + 1, `re ${index + 1}`]));
  expect(answers).toBeLessThanOrEqual(300 + 2 * 8);
});

test("Ctrl-C leaves the finished rows in the CSV, and the next run does the rest", async () => {
  let stuck = true;
  const box = await sandbox((request) => (stuck && promptIn(request) === "b" ? hang() : echo(request)), {
    files: { "in.csv": "text\na\nb\nc\n" },
  });
  const { child, done } = box.start([...CSV, "--jobs", "1"]);
  await expect.poll(() => prompts(box)).toEqual(["a", "b"]);
  child.kill("SIGINT");
  expect((await done).code).toBe(130);
  expect(box.read("out.csv")).toBe("\ufefftext,result,error\r\na,re a,\r\n");
  stuck = false;
  expect((await box.run(CSV)).code).toBe(0);
  expect(prompts(box, 2).sort()).toEqual(["b", "c"]);
});

test("a row that continues in a later run reads what its summary replaced, which is removed at the end", async () => {
  const calls = [call("read_file", { path: "a" }), call("write_file", { path: "b", content: "" })];
  const readSaved = ({ body }) => {
    const [, path] = /has all of it at ([^\s"]+)/.exec(JSON.stringify(body));
    return { calls: [call("read_file", { path })] };
  };
  const refusal = (message) => ({ error: { status: 400, message } });
  const script = [{ calls }, refusal("prompt is too long"), "SUMMARY", refusal("not today"), readSaved, "done"];
  const box = await sandbox(script, { files: { "in.txt": "1\n", a: "the detail" } });
  const run = async () => (await box.run([...LINES, "--tools", "read_file,write_file", "--accept-edits"])).code;
  expect([await run(), await run()]).toEqual([expect.any(Number), 0]);
  expect(box.server.requests[5].results.at(-1).text).toContain("the detail");
  expect(readdirSync(join(box.home, ".local/state/parallel-agent/map-output"))).toEqual([]);
});

test("a second run on the same output is refused while the first is at work", async () => {
  const box = await sandbox(hang, { files: { "in.txt": "1\n" } });
  box.start(LINES);
  await expect.poll(() => box.server.requests.length).toBe(1);
  expect(await box.run(LINES)).toMatchObject({ code: 2, stderr: expect.stringContaining("in use") });
});

test("a changed template, schema or model is refused until --restart", async () => {
  const box = await sandbox(() => '"x"', { files: { "in.txt": "1\n", "s.json": '{"type":"string"}' } });
  await box.run(LINES);
  const before = box.read("out.jsonl");
  for (const [args, what] of [
    [LINES.with(1, "Now {line}"), "template"],
    [[...LINES, "--schema", "s.json", "--keep-finished"], "schema"],
    [[...LINES, "--model", "claude-haiku-4-5"], "model"],
  ])
    expect(await box.run(args)).toMatchObject({ code: 2, stderr: expect.stringContaining(`the ${what} has changed`) });
  expect([box.read("out.jsonl"), prompts(box)]).toEqual([before, ["1"]]);
  expect((await box.run([...LINES.with(1, "Now {line}"), "--restart"])).code).toBe(0);
  expect(prompts(box)).toEqual(["1", "Now 1"]);
});

test("an input that is sorted, saved anew and added to costs only its new rows; an edit needs consent", async () => {
  const box = await sandbox(echo, { files: { "in.csv": "id,text\n1,a\n2,b\n3,a\n" } });
  await box.run(CSV);
  box.write({ "in.csv": "\ufeffid;text\r\n2;b\r\n4;c\r\n1;a\r\n3;a\r\n" });
  expect((await box.run(CSV)).stderr).toContain("The input has changed");
  expect(prompts(box, 3)).toEqual(["c"]);
  expect(box.read("out.csv")).toContain("2,b,re b,\r\n4,c,re c,\r\n1,a,re a,\r\n3,a,re a,\r\n");

  box.write({ "in.csv": "id,text\n2,B\n4,c\n1,a\n3,a\n" });
  expect(await box.run(CSV)).toMatchObject({ code: 2, stderr: expect.stringContaining("1 row already run (row 2)") });
  expect((await box.run([...CSV, "--keep-finished"])).code).toBe(0);
  expect(prompts(box, 4)).toEqual(["B"]);
});

test.each([
  ["out.csv", "id,name\n1,mine\n"],
  ["out.jsonl", '{"row":1,"input":{},"result":"mine"}\n'],
  ["out.jsonl", "mine"],
  ["out.csv.state", "mine\n"],
])("somebody else's %s is never overwritten, even with --restart", async (name, content) => {
  const box = await sandbox(echo, { files: { "in.txt": "1\n", [name]: content } });
  const { code } = await box.run([...LINES.with(-1, name.replace(".state", "")), "--restart"]);
  expect([code, box.read(name), prompts(box)]).toEqual([2, content, []]);
});

test.each([
  ["a label that another row has too", (text) => text.replace('"result":"no"', '"result":"yes"')],
  ["a note in its input", (text) => text.replace('"input":{', '"input":{"checked":true,')],
])("JSON Lines that were given %s are left alone", async (_, change) => {
  const script = (_, index) => ({ text: index === 0 ? "yes" : "no", usage: costing(0.01) });
  const box = await sandbox(script, { files: { "in.txt": numbers(3) } });
  await box.run([...LINES, "--limit", "2"]);
  const edited = change(box.read("out.jsonl"));
  writeFileSync(join(box.root, "out.jsonl"), edited);
  expect(await box.run(LINES)).toMatchObject({ code: 2, stderr: expect.stringContaining("has changed since") });
  expect(box.read("out.jsonl")).toBe(edited);
});

test("a CSV that was only saved again is still the job's own; one with notes in it is left alone", async () => {
  const box = await sandbox(echo, { files: { "in.csv": "text\na\nb\nc\n" } });
  await box.run([...CSV, "--limit", "1"]);
  box.write({ "out.csv": '"text";"result";"error"\n"a";"re a"\n' });
  expect((await box.run([...CSV, "--limit", "2"])).code).toBe(0);

  const annotated = box.read("out.csv").replace("re a,", "re a,,check this");
  box.write({ "out.csv": annotated });
  expect(await box.run(CSV)).toMatchObject({ code: 2, stderr: expect.stringContaining("has changed since") });
  expect(box.read("out.csv")).toBe(annotated);
  rmSync(join(box.root, "out.csv"));
  expect((await box.run(CSV)).code).toBe(0);
  expect(prompts(box)).toEqual(["a", "b", "c"]);
  expect(box.read("out.csv")).toContain("a,re a,\r\nb,re b,\r\nc,re c,\r\n");
});

const ACTING = [...LINES, "--tools", "shell", "--yes"];
const shell = (command) => ({ calls: [call("shell", { command })] });

test.each(["SIGKILL", "SIGINT"])("an action cut off by %s is not run again until the user says so", async (signal) => {
  const command = "echo ran >> log; while [ -e hold ]; do sleep 0.02; done";
  const box = await sandbox(({ results }) => (results.length > 0 ? "checked" : shell(command)), {
    files: { "in.txt": "1\n", hold: "" },
  });
  const { child, done } = box.start(ACTING);
  await expect.poll(() => box.has("log")).toBe(true);
  child.kill(signal);
  await done;
  rmSync(join(box.root, "hold"));

  for (const _ of [1, 2]) expect((await box.run(ACTING)).code).toBe(5);
  expect(jsonLines(box.read("out.jsonl"))).toMatchObject([{ error: expect.stringContaining("Possibly run") }]);
  expect(box.server.requests).toHaveLength(1);
  expect((await box.run([...ACTING, "--retry-uncertain"])).code).toBe(0);
  expect([box.read("log"), box.server.requests[1].results[0].isError]).toEqual(["ran\n", true]);
});

test.each([
  ["a crash", hang],
  ["an API error", () => ({ error: { status: 400 } })],
])("after %s, a row that has acted goes on from its results instead of acting again", async (_, trouble) => {
  const box = await sandbox([{ thinking: "Hm.", ...shell("echo ran | tee -a log") }, trouble, "finished"], {
    files: { "in.txt": "1\n" },
  });
  const { child, done } = box.start(ACTING);
  await expect.poll(() => box.server.requests.length).toBe(2);
  if (trouble === hang) child.kill("SIGKILL");
  await done;
  expect((await box.run(ACTING)).code).toBe(0);
  expect(box.results(2)).toEqual([expect.stringContaining("ran")]);
  expect([box.read("log"), jsonLines(box.read("out.jsonl"))[0].result]).toEqual(["ran\n", "finished"]);
});

const logging = (request) => (request.results.length > 0 ? "ok" : shell(`echo ${promptIn(request)} >> log`));
const logged = (box) => box.read("log").trim().split("\n").sort();
const shard = (args, index) => [...args.with(5, `${index}.jsonl`), "--shard", `${index}/2`];

test("rows that acted and moved to another shard are refused, even with --keep-finished", async () => {
  const box = await sandbox(logging, { files: { "in.txt": "a\nb\nc\nd\n" } });
  const both = (...more) => Promise.all([1, 2].map((index) => box.run([...shard(ACTING, index), ...more])));
  await both();
  box.write({ "in.txt": "new\na\nb\nc\nd\n" });
  for (const { code, stderr } of await both("--keep-finished")) {
    expect([code, stderr]).toEqual([2, expect.stringContaining("moved to another shard")]);
    expect(stderr).not.toMatch(/--keep-finished|edited/);
  }
  box.write({ "in.txt": "a\nb\nc\nd\nnew\n" });
  await both();
  expect(logged(box)).toEqual(["a", "b", "c", "d", "new"]);
});

test("without tools, --keep-finished lets a shard go on after its rows have moved", async () => {
  const box = await sandbox(echo, { files: { "in.txt": "a\nb\n" } });
  await box.run(shard(LINES, 1));
  box.write({ "in.txt": "new\na\nb\n" });
  expect((await box.run(shard(LINES, 1))).stderr).toMatch(/moved to another shard.*--keep-finished/);
  expect((await box.run([...shard(LINES, 1), "--keep-finished"])).code).toBe(0);
});

test("a row that acted, left the input and came back keeps its result", async () => {
  const box = await sandbox(logging, { files: { "in.txt": "a\nb\n" } });
  await box.run(ACTING);
  box.write({ "in.txt": "b\n" });
  await box.run([...ACTING, "--keep-finished"]);
  expect([(await box.run(ACTING)).code, jsonLines(box.read("out.jsonl")).length]).toEqual([0, 1]);
  box.write({ "in.txt": "a\nb\n" });
  expect((await box.run(ACTING)).code).toBe(0);
  expect([logged(box), jsonLines(box.read("out.jsonl")).length]).toEqual([["a", "b"], 2]);
});

test("a damaged or newer state file is named and left as it is", async () => {
  const box = await sandbox(echo, { files: { "in.txt": "1\n" } });
  await box.run(LINES);
  const state = readFileSync(join(box.root, "out.jsonl.state"), "utf8");
  for (const [text, message] of [
    [state.replace("re 1", "re 2"), "damaged at line 5"],
    [state.replace('"version":1', '"version":2'), "newer"],
  ]) {
    box.write({ "out.jsonl.state": text });
    expect(await box.run(LINES)).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
    expect(box.read("out.jsonl.state")).toBe(text);
  }
});
