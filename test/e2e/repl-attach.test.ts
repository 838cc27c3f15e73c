import { expect, test } from "vitest";
import { call } from "../../fixtures/server/index.ts";
import { ARMED, held, IDLE, KEY, repl, terminalSandbox } from "../support/repl.ts";
import { sandbox, scratch } from "../support/sandbox.ts";
import { conversations, delegate, requestsOf, task } from "../support/tasks.ts";

const sent = ({ body }) => JSON.stringify(body.messages);
const userTexts = ({ body }) =>
  body.messages.flatMap(({ role, content }) => (role === "user" ? content.flatMap(({ text }) => text ?? []) : []));

test("@path completes with quotes, and the file goes in as a tool result", async () => {
  const { terminal, request } = await repl([], { files: { "회의 기록.md": "CONTENT" } });
  terminal.type("요약 @회");
  await terminal.until("  회의 기록.md");
  terminal.type("\t\r");
  const first = await request(0);
  expect(userTexts(first)).toEqual(['요약 @"회의 기록.md"']);
  expect(first.results[0].text).toContain("CONTENT");
  await terminal.until(/✓ #1 read_file 회의 기록.md[\s\S]*Ask anything/);
});

test("an attached secret asks first, and Esc at that gate sends nothing", async () => {
  const { terminal, request, server } = await repl([], { files: { ".env": "KEY=hunter2" }, say: "see @.env" });
  await terminal.until(ARMED);
  terminal.type(KEY.esc);
  await terminal.until(/Interrupted[\s\S]*Ask anything/);
  expect(server.requests).toEqual([]);
  terminal.type("never mind\r");
  expect(sent(await request(0))).not.toContain("hunter2");
  await terminal.until("done");
});

test("words queued in mid-turn attach a file as the batch left it", async () => {
  const { terminal, write, request } = await repl([{ calls: [held()] }], { args: ["--yes"], say: "go" });
  await terminal.until("1 running");
  terminal.type("also @late.txt\r");
  await terminal.until("queued: also");
  write({ "late.txt": "LATE", go: "" });
  expect((await request(1)).results[0].text).toContain("LATE");
});

test("run attaches from its argument and never from piped text, and a deny rule holds", async () => {
  const { run, server } = await sandbox([], { files: { "a.txt": "AAA", "b.txt": "BBB" } });
  await run(["run", "read @a.txt"], { input: "and @b.txt" });
  expect((await run(["trace"])).stdout).toMatch(/read_file a\.txt/);
  await run(["run"], { input: "read @a.txt" });
  await run(["run", "--deny", "read_file(a.txt)", "read @a.txt"]);
  expect(server.requests.map((request) => sent(request).match(/AAA|BBB/g))).toEqual([["AAA"], null, null]);
});

test("the prompt of a task attaches nothing, because the model wrote it", async () => {
  const script = conversations({ main: [{ calls: [delegate({ ...task("t"), prompt: "do:t: read @a.txt" })] }] });
  const box = await sandbox(script, { files: { "a.txt": "AAA" } });
  await box.run(["run", "go"]);
  expect(requestsOf(box, "t").map((request) => sent(request).includes("AAA"))).toEqual([false]);
});

test("a screenshot that is dragged in from outside the workspace is sent as an image, and its neighbour asks", async () => {
  const png = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
  const name = `${"스크린샷".normalize("NFD")} 1.02.03\u202fPM.png`;
  const desktop = scratch({ [name]: Buffer.from(png, "base64"), "other.png": "" });
  const { terminal, request } = await repl([{ calls: [call("read_file", { path: `${desktop}/other.png` })] }]);
  terminal.paste(`${desktop}/${name.replace(" ", "\\ ")} `);
  terminal.type("를 봐\r");
  expect(sent(await request(0))).toMatch(/"tool_result".*"type":"image"/);
  await terminal.until(/reads outside the workspace.*other\.png/s);
});

test("an attached file counts as read, so a change made after it is not overwritten", async () => {
  const overwrite = () => {
    box.write({ "a.txt": "theirs" });
    return { calls: [call("write_file", { path: "a.txt", content: "mine" })] };
  };
  const box = await sandbox([overwrite], { files: { "a.txt": "old" } });
  await box.run(["run", "--yes", "rewrite @a.txt"]);
  expect(box.read("a.txt")).toBe("theirs");
});

test("!command runs unasked, and its bounded output goes once with the next prompt, as a tool result", async () => {
  const { terminal, server, request, has } = await repl(["one"], { say: "!touch made; seq 1 20000; exit 3" });
  await terminal.until(/Exit code 3\.[\s\S]*Ask anything/);
  expect([has("made"), server.requests]).toEqual([true, []]);
  terminal.type("why?\r");
  const first = await request(0);
  expect(userTexts(first)).toEqual(["why?"]);
  expect(first.results[0].text).toMatch(/20000\nExit code 3\./);
  expect(first.results[0].text.length).toBeLessThan(31_000);
  await terminal.until(/one[\s\S]*Ask anything/);
  terminal.type("and?\r");
  expect(sent(await request(1)).match(/Exit code 3/g)).toHaveLength(1);
});

test("Esc stops a !command, and what it had printed is kept", async () => {
  const { terminal } = await repl([], { say: "!echo $((6*7)); sleep 600" });
  await terminal.until(/42 · \d/);
  terminal.type(KEY.esc);
  await terminal.until(/42\nInterrupted[\s\S]*Ask anything/);
  expect(terminal.screen).not.toContain("esc to interrupt");
});

test("/resume lists earlier conversations, narrows as you type, and goes on with the chosen one", async () => {
  const box = await terminalSandbox(["apple answer", "pear answer"]);
  await box.run(["run", "사과 question"]);
  await box.run(["run", "pear question"]);
  const terminal = box.open();
  await terminal.until(IDLE);
  terminal.type("/resume\r");
  await terminal.until(/▸ .*pear question\n.*사과 question/);
  terminal.type(KEY.esc);
  await terminal.until(IDLE);
  terminal.type("/resume nothing\r/resume\r");
  await terminal.until(/No conversation has the id[\s\S]*Filter:/);
  terminal.type("사과\r");
  await terminal.until(/apple answer[\s\S]*Resumed/);
  terminal.type("more\r");
  expect(userTexts(await box.request(2))).toEqual(["사과 question", "more"]);
});

test("/effort shows and sets the effort, and a model without levels drops it", async () => {
  const { terminal, request } = await repl([], { say: "/effort\r/effort huge\r/effort low\rgo", rows: 40 });
  expect((await request(0)).body.output_config).toEqual({ effort: "low" });
  await terminal.until(/model's default\. Levels[\s\S]*not take the effort huge[\s\S]*\(low\)[\s\S]*Ask anything/);
  terminal.type("/model claude-haiku-4-5\ragain\r");
  expect((await request(1)).body.output_config).toBeUndefined();
});
