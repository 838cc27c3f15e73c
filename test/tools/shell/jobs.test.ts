import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { textOf } from "../../../src/contract/call.ts";
import { JobOutputBuffer } from "../../../tools/process/job-output.ts";
import { read, shell, times, workbench } from "../../support/batch.ts";
import { isRunning } from "../../support/processes.ts";

const start = (command, more = {}) => shell(command, { background: true, ...more });
const job = (action, id = 1, more = {}) => ({ name: "job", input: { id, action, ...more } });
const after = (file) => `until [ -e ${file} ]; do sleep 0.02; done`;
const IDLE = "echo up; sleep 600";
const touch = ({ root }, file) => writeFileSync(join(root, file), "");
const pidIn = ({ root }) => readFileSync(join(root, "pid"), "utf8");

describe("starting a job", () => {
  test("returns at its text, whatever the case and colours, and later calls then run beside it", async () => {
    const bench = workbench();
    const server = String.raw`echo ready > state; printf '\e[1mLis'; sleep 0.05; printf 'tening\e[0m on 80\n'; sleep 600`;
    const [started, state] = await bench.run(start(server, { until: "listening on" }), read("state"));
    expect(started).toMatch(/ on 80\n\[Job 1 is running\. It printed "listening on"\.\]$/);
    expect([state, bench.jobs.running.length]).toEqual(["ready\n", 1]);
  });

  test("fails, and holds back later commands, if the job ends before its text", async () => {
    const results = await workbench().run(start("echo port in use; exit 3", { until: "listening" }), shell("touch x"));
    expect(results).toEqual([
      '! port in use\n[Job 1 ended with exit code 3. It never printed "listening".]',
      expect.stringContaining("Not executed: the preceding shell call failed"),
    ]);
  });

  test.each([
    ["ready", "address already in use"],
    ["ready", "the database is not ready"],
    ["up", "updating"],
    ["port 300", "port 3000"],
  ])("does not find %j in %j", async (until, line) => {
    const [result] = await workbench().run(start(`echo ${line}; sleep 0.3`, { until }));
    expect(result).toBe(`! ${line}\n[Job 1 ended with exit code 0. It never printed "${until}".]`);
  });

  test("finds a Korean text ahead of its ending, and a text with punctuation", async () => {
    const started = (until) => start("echo '(*:80) 준비됨'; sleep 600", { until });
    const results = await workbench().run(started("준비"), started("(*:80)"));
    expect(results).toEqual(times(2, () => expect.stringContaining("is running. It printed")));
  });

  test("fails if the text does not come in time, and leaves the job running", async () => {
    const bench = workbench();
    const [result] = await bench.run(start("sleep 600", { until: "listening", timeout_s: 0.05 }));
    expect(result).toBe('! [Job 1 is running. It did not print "listening" within 0.05 s.]');
    expect(bench.jobs.running).toHaveLength(1);
  });

  test("without until, its first output can still be waited for", async () => {
    const [, waited] = await workbench().run(start(IDLE), job("wait", 1, { until: "up" }));
    expect(waited).toContain('[Job 1 is running. It printed "up".]');
  });

  test("is undone by an interrupt", async () => {
    const bench = workbench();
    const results = bench.run(start("echo $$ > pid; sleep 600", { until: "never" }));
    await expect.poll(() => existsSync(join(bench.root, "pid")) && pidIn(bench)).toMatch(/\d/);
    bench.interrupt();
    expect(await results).toEqual(["! [Job 1 was stopped. The user interrupted its start.]"]);
    expect(isRunning(pidIn(bench))).toBe(false);
  });

  test("asks even for a harmless line with access read, and the question says that it keeps running", async () => {
    const bench = workbench({ answer: () => "approve" });
    await bench.run(start(IDLE, { access: "read", until: "up" }), job("read"), job("stop"));
    expect(bench.gates.flat()).toMatchObject([
      {
        concern: expect.stringContaining("background job"),
        preview: { text: expect.stringContaining("keeps running") },
      },
    ]);
  });

  test("is refused in read-only mode", async () => {
    const bench = workbench({ permissions: { readOnly: true, yes: true } });
    expect(await bench.run(start("sleep 600", { access: "read" }))).toEqual([
      expect.stringContaining("read-only mode"),
    ]);
    expect(bench.jobs.all).toEqual([]);
  });

  test.each([
    [start("echo $1", { each: ["a"] }), "background cannot be combined with each"],
    [shell("true", { until: "x" }), "until works only together with background"],
    [start("true", { until: " " }), "until: is empty"],
    [job("read", 1, { until: "x" }), "until works only with the action wait"],
    [job("read", 7), "There is no job 7. This conversation has no running job."],
  ])("bad input gets a clear error: %j", async (call, message) => {
    expect(await workbench().run(call)).toEqual([expect.stringContaining(message)]);
  });

  test("is refused while 16 jobs run", async () => {
    const bench = workbench();
    const results = await bench.run(...times(17, () => start(IDLE, { until: "up" })));
    expect([results[16], bench.jobs.running.length]).toEqual([expect.stringContaining("16 jobs are running"), 16]);
  });
});

describe("the job tool", () => {
  test("gives each piece of output once, and a wait does not match what was already returned", async () => {
    const bench = workbench();
    await bench.run(start(`echo built 1; ${after("go")}; echo built 2; sleep 600`, { until: "built" }));
    expect(await bench.run(job("read"))).toEqual(["[Job 1 is running.]"]);
    const [, waited] = await bench.run(shell("touch go"), job("wait", 1, { until: "built" }));
    expect(waited).toBe('built 2\n[Job 1 is running. It printed "built".]');
  });

  test("reads after a failed command, when the log matters most", async () => {
    const [, , log] = await workbench().run(start(IDLE, { until: "up" }), shell("exit 7"), job("read"));
    expect(log).toBe("[Job 1 is running.]");
  });

  test("loses no output to a read in a reply that is abandoned", async () => {
    const bench = workbench();
    await bench.run(start(`echo up; ${after("go")}; echo later`, { until: "up" }));
    touch(bench, "go");
    await bench.jobs.get(1).process.ended;
    const batch = bench.newBatch();
    batch.add({ id: "early", ...job("read") });
    batch.add({ id: "marker", name: "get_time", input: { timezone: "UTC" } });
    await expect.poll(() => bench.statusOf("marker")).toBe("done");
    batch.halt("its reply was abandoned.");
    await batch.finish([]);
    expect(await bench.run(job("read"))).toEqual(["later\n[Job 1 ended with exit code 0.]"]);
  });

  test("later calls wait for a wait, and another conversation's commands do not", async () => {
    const bench = workbench();
    await bench.run(start(`echo up; ${after("go")}; echo result > out`, { until: "up" }));
    const results = bench.run(job("wait"), read("out"));
    await expect.poll(() => bench.statusOf("c1")).toBe("running");
    await bench.conversation().run(shell("touch go"));
    expect(await results).toEqual(["[Job 1 ended with exit code 0.]", "result\n"]);
  });

  test("a wait for a job whose pipeline fails holds back later commands", async () => {
    const bench = workbench();
    await bench.run(start(`echo up; ${after("go")}; false | cat`, { until: "up" }));
    const [, waited, next] = await bench.run(shell("touch go"), job("wait"), shell("touch deployed"));
    expect(waited).toMatch(/^! The pipeline stage `false` failed.*\n\[Job 1 ended with a failed pipeline stage\.\]$/);
    expect(next).toContain("Not executed: the preceding job call failed");
  });

  test("an interrupted wait leaves the job running", async () => {
    const bench = workbench();
    await bench.run(start(IDLE, { until: "up" }));
    const results = bench.run(job("wait"));
    await expect.poll(() => bench.statusOf("c1")).toBe("running");
    bench.interrupt();
    expect(await results).toEqual(["! [Job 1 is running. The user interrupted the wait.]"]);
  });

  test.each([
    ["a child that ignores SIGTERM", `(trap '' TERM; echo $BASHPID > pid; ${IDLE}); true`],
    ["a server that was started with &", `(echo $BASHPID > pid; sleep 0.1; ${IDLE}) &`],
    ["a watcher that would exit at the end of its stdin", "echo $$ > pid; read -t 0.1; [ $? -gt 128 ] && echo up; cat"],
  ])("stop ends %s", async (_, command) => {
    const bench = workbench();
    const [started, stopped] = await bench.run(start(command, { until: "up" }), job("stop"));
    expect([started, stopped]).toEqual([
      expect.stringContaining("is running"),
      expect.stringMatching(/\[Job 1 was stopped\.\]$/),
    ]);
    expect(isRunning(pidIn(bench))).toBe(false);
  });

  test("says that a script has left a server behind, and stop ends that", async () => {
    const bench = workbench({ files: { "up.sh": "sleep 600 & echo $! > pid" } });
    const [, ended] = await bench.run(start("sh up.sh"), job("wait"));
    expect([ended, isRunning(pidIn(bench))]).toEqual([expect.stringContaining("still running"), true]);
    await bench.run(job("stop"));
    expect(isRunning(pidIn(bench))).toBe(false);
  });

  test("cannot reach the job of another conversation", async () => {
    const bench = workbench();
    await bench.run(start(IDLE, { until: "up" }));
    expect(await bench.conversation().run(job("stop"))).toEqual([expect.stringContaining("There is no job 1")]);
    expect(bench.jobs.running).toHaveLength(1);
  });

  test("cuts a flood of output, and keeps both of its ends", async () => {
    const [result] = await workbench().run(start("seq 1 400000; echo over; sleep 600", { until: "over" }));
    expect(result.length).toBeLessThanOrEqual(30_000);
    expect(result).toMatch(/^1\n2\n[\s\S]*read_file has all of them at [\s\S]*400000\nover\n\[Job 1 is running/);
  });
});

test("a read never splits a character", () => {
  const output = new JobOutputBuffer(() => "");
  const bytes = Buffer.from("서버 시작");
  output.add(bytes.subarray(0, 5));
  const first = textOf(output.take([]));
  output.add(bytes.subarray(5));
  expect([first, textOf(output.take([]))]).toEqual(["서", "버 시작"]);
});
