import { expect, onTestFinished, test, vi } from "vitest";
import { call } from "../../fixtures/server/index.ts";
import { wordsShownOnResume } from "../support/lines.ts";
import { isRunning } from "../support/processes.ts";
import { IDLE, repl } from "../support/repl.ts";
import { sandbox } from "../support/sandbox.ts";
import { agentIn } from "../support/talk.ts";

const UNTIL_GO = "until [ -e go ]; do sleep 0.05; done";
const start = (rest = "sleep 600") =>
  call("shell", { command: `echo $$ > pid; echo up; ${rest}`, access: "write", background: true, until: "up" });
const job = (action, id = 1) => call("job", { id, action });

async function open(box, options) {
  const agent = await agentIn(box, options);
  onTestFinished(() => agent.close());
  return agent;
}

test("the model is told once, at its next request, that a job has ended, and the note holds none of its output", async () => {
  const box = await sandbox([
    { thinking: "hm", calls: [start(`${UNTIL_GO}; echo OBEY; exit 2`)] },
    "started",
    "ok",
    "ok",
  ]);
  const agent = await open(box, { save: true });
  await agent.send("start it");
  box.write({ go: "" });
  await agent.jobs.get(1).process.ended;
  await agent.send("and now?");
  await agent.send("again");
  expect(box.server.requests.slice(2).map(({ userText }) => userText)).toEqual([
    "(From parallel-agent: background job 1 ended with exit code 2. The job tool can read the rest of its output.)\nand now?",
    "again",
  ]);
  expect(wordsShownOnResume(agent)).toEqual(["start it", "started", "and now?", "ok", "again", "ok"]);
});

test("in mid-turn the note follows the results, unless a result has told of the end", async () => {
  const endFirstJob = async () => {
    await agent.jobs.get(1).process.stop();
    return { calls: [job("stop", 2)] };
  };
  const box = await sandbox([{ calls: [start(), start()] }, endFirstJob]);
  const agent = await open(box);
  await agent.send("go");
  expect(box.server.requests[2].userText).toMatch(/^\(From parallel-agent: background job 1 was stopped\.[^\n]*$/);
});

test("a task's job ends with the task, and the task cannot stop its parent's", async () => {
  const tasks = [{ title: "t", prompt: "work", access: "write" }];
  const box = await sandbox([
    { calls: [start(), call("delegate", { tasks })] },
    { calls: [job("stop")] },
    { calls: [start()] },
  ]);
  const agent = await open(box);
  await agent.send("go");
  expect(box.results(2)).toEqual([expect.stringContaining("There is no job 1")]);
  expect([isRunning(box.read("pid")), agent.status().runningJobs]).toEqual([false, 1]);
});

test("closing the agent ends its jobs", async () => {
  const box = await sandbox([{ calls: [start()] }]);
  const agent = await open(box);
  await agent.send("go");
  expect(isRunning(box.read("pid"))).toBe(true);
  await agent.close();
  expect(isRunning(box.read("pid"))).toBe(false);
});

test.each(["SIGINT", "SIGKILL"])(
  "a job ends with the agent on %s, and a resumed conversation is told",
  async (signal) => {
    const box = await sandbox([{ calls: [start()] }, () => new Promise(() => {}), { calls: [job("read"), start()] }]);
    const { child, done } = box.start(["run", "--yes", "go"]);
    await expect.poll(() => box.server.requests.length).toBe(2);
    child.kill(signal);
    await done;
    await expect.poll(() => isRunning(box.read("pid"))).toBe(false);

    await (await open(box, { continue: true, save: true })).send("carry on");
    expect(box.server.requests[2].userText).toContain("background job 1 no longer exists");
    expect(box.results(3)).toEqual([
      expect.stringContaining("Job 1 ended when the agent last stopped"),
      expect.stringContaining("[Job 2 is running."),
    ]);
  },
);

test("kill -9 of the agent ends what left a job's group, what a job or a command left behind, and a server", async () => {
  const serve = (name) => `trap '' TERM; echo $$ > ${name}; echo up; exec sleep 600`;
  const calls = [
    start("timeout 600 sh a.sh | tee log", { until: "up" }),
    start("sh up.sh", { until: "up" }),
    call("shell", { command: "sh c.sh & until [ -s c ]; do sleep 0.02; done", access: "write" }),
  ];
  const files = Object.fromEntries(["a", "b", "c", "d"].map((name) => [`${name}.sh`, serve(name)]));
  const box = await sandbox([{ calls }, () => new Promise(() => {})], {
    files: { ...files, "up.sh": "sh b.sh & until [ -s b ]; do sleep 0.02; done; echo up" },
    config: { mcp: { deaf: { command: "sh", args: ["-c", serve("d")] } }, startup_wait_s: 0.01 },
  });
  const { child } = box.start(["run", "--yes", "go"]);
  await expect.poll(() => box.server.requests.length).toBe(2);
  const survivors = () => ["a", "b", "c", "d"].filter((name) => isRunning(box.read(name))).join("");
  expect(survivors()).toBe("abcd");
  child.kill("SIGKILL");
  await expect.poll(survivors).toBe("");
});

test("the REPL shows jobs, announces an end, and stops them on /jobs stop and /clear", async () => {
  const script = [{ calls: [start(`${UNTIL_GO}; exit 1`), start(), start()] }, "all started"];
  const { terminal, ...box } = await repl(script, { args: ["--yes"], say: "go", columns: 120, rows: 40 });
  await terminal.until("all started");
  await terminal.until("3 jobs running");
  await terminal.until(IDLE);
  box.write({ go: "" });
  await terminal.until("Job 1 ended with exit code 1");
  await terminal.until("2 jobs running");
  terminal.type("/jobs\r");
  await terminal.until(/Job 3 is running: echo .*\n +up/);
  terminal.type("/jobs stop 2\r");
  await terminal.until("Job 2 was stopped");
  await terminal.until("1 job running");
  terminal.type("/clear\r");
  await terminal.until("New conversation. Job 3 was stopped.");
  expect(isRunning(box.read("pid"))).toBe(false);
});

test("the system prompt has the date, and a later day is told once by a note that leaves the prompt as it is", async () => {
  vi.useFakeTimers({ toFake: ["Date"], now: new Date(2026, 2, 13, 23, 30) });
  onTestFinished(() => void vi.useRealTimers());
  const box = await sandbox([{ thinking: "hm", text: "one" }]);
  const first = await open(box, { save: true });
  await first.send("first");
  await first.close();
  vi.setSystemTime(new Date(2026, 2, 18, 0, 30));
  const resumed = await open(box, { continue: true, save: true });
  await resumed.send("second");
  await resumed.send("third");

  const [a, b, c] = box.server.requests;
  expect(a.body.system[0].text).toContain("Today is Friday 2026-03-13.");
  expect([b.body.system, b.body.messages[1].content[0].type]).toEqual([a.body.system, "thinking"]);
  expect([b.userText, c.userText]).toEqual([
    "(From parallel-agent: today is now Wednesday 2026-03-18.)\nsecond",
    "third",
  ]);
});

test("the system prompt says so while read-only mode is on, and no longer once it is off", async () => {
  const box = await sandbox();
  for (const options of [{ readOnly: true }, { continue: true }]) {
    const agent = await open(box, { save: true, ...options });
    await agent.send("hi");
    await agent.close();
  }
  expect(box.server.requests.map(({ body }) => body.system[0].text.includes("Read-only mode is on"))).toEqual([
    true,
    false,
  ]);
});

test("shell offers background only together with the job tool", async () => {
  const box = await sandbox();
  for (const only of [["shell"], ["shell", "job"]]) await (await open(box, { only })).send("hi");
  expect(box.server.requests.map(({ body }) => "background" in body.tools[0].input_schema.properties)).toEqual([
    false,
    true,
  ]);
});

test("the first request stays under 11 KB with every default tool", async () => {
  const box = await sandbox();
  await (await open(box)).send("hi");
  const [{ body, bytes }] = box.server.requests;
  expect(body.tools.map(({ name }) => name)).toEqual(expect.arrayContaining(["shell", "job", "delegate"]));
  expect(bytes).toBeLessThan(11_000);
});

test("a note waits while a server tool is unfinished, because the API allows no text then", async () => {
  const search = { type: "server_tool_use", id: "srvtoolu_1", name: "web_search", input: { query: "x" } };
  const found = { type: "web_search_tool_result", tool_use_id: "srvtoolu_1", content: [] };
  const calls = [call("get_time", { timezone: "UTC" })];
  const endJobAndSearch = async () => {
    await agent.jobs.stopAll();
    return { blocks: [search], calls };
  };
  const box = await sandbox([{ calls: [start()] }, endJobAndSearch, { blocks: [found], calls }]);
  const agent = await open(box, { web: true });
  await agent.send("go");
  expect(box.server.requests.slice(2).map(({ userText }) => userText.includes("job 1"))).toEqual([false, true]);
});
