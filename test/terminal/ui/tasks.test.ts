import { expect, test } from "vitest";
import { success } from "../../../src/contract/call.ts";
import { NO_USAGE } from "../../../src/contract/usage.ts";
import { widthOf } from "../../../src/terminal/text/line.ts";
import { callPages } from "../../../src/terminal/view/inspector.ts";
import { pager } from "../../../src/terminal/view/pager.ts";
import { emulatedDisplay } from "../../support/display.ts";
import { plainText } from "../../support/lines.ts";

const call = (id, name, summary) => ({ id, name, summary, input: { path: summary }, footprint: {} });
const done = { status: "done", result: success("file text"), ms: 1 };
const numbered = (count) => Array.from({ length: count }, (_, index) => `Review ${index + 1}`);

/** Shows a `delegate` call whose tasks have these titles. Those in `running` have each begun a call. */
function delegate(titles, { running = titles.map((_, index) => index), ...size } = {}) {
  const screen = emulatedDisplay(size);
  const { emit } = screen;
  const tasks = titles.map((title, index) => {
    return { id: `t${index}`, call: "d", number: index + 1, title, prompt: `Look at ${index}`, access: "write" };
  });
  const inTask = (index, event) => emit({ type: "task_event", task: `t${index}`, event });
  emit({ type: "turn_start" });
  emit({ type: "call", call: call("d", "delegate", "tasks") });
  emit({ type: "call_state", id: "d", state: { status: "running" } });
  for (const task of tasks) emit({ type: "task", task });
  for (const index of running) {
    inTask(index, { type: "turn_start" });
    inTask(index, { type: "spent", usage: { ...NO_USAGE, input_tokens: 1200, output_tokens: 100 } });
    inTask(index, { type: "call", call: call("same", "read_file", `f${index}.ts`) });
    inTask(index, { type: "call_state", id: "same", state: { status: "running" } });
  }
  const end = (index, ending) => emit({ type: "task_end", task: `t${index}`, ending: { changed: [], ...ending } });
  return { ...screen, tasks, inTask, end };
}

const taskRows = (text) => text.split("\n").filter((row) => /^. #1\.\d+ /.test(row) && !row.startsWith("┃"));

test("each task's row has its title, current call, calls, tokens and time, aligned whatever the script", async () => {
  const rows = taskRows(await delegate(["Review auth", "결제 모듈 검토", "긴 제목 ".repeat(30)]).text(300));
  expect(rows[1]).toMatch(/#1\.2 결제 모듈 검토 +read_file f1\.ts +1 call +1\.3k tokens +\d+ms$/);
  for (const word of ["read_file", "tokens"])
    expect(new Set(rows.map((row) => widthOf(row.slice(0, row.indexOf(word))))).size).toBe(1);
});

test("six tasks and a long gate fit a 24-row window, and the gate names the task of each question", async () => {
  const { gates, tasks, text } = delegate(numbered(6));
  const preview = { kind: "text", text: "line\n".repeat(40) };
  const questions = [1, 4].map((n) => ({
    call: call(`q${n}`, "shell", "make"),
    task: tasks[n],
    preview,
    rules: ["r"],
  }));
  void gates.ask(questions, new AbortController().signal);
  const screen = await text();
  expect([screen.split("\n").length, taskRows(screen).length]).toEqual([24, 6]);
  expect(screen).toMatch(
    /2 calls from 2 tasks\?[\s\S]*#1\.2 task "Review 2": shell make\n┃ #1\.5 task "Review 5": shell/,
  );
  expect(screen).toContain("y approve all");
});

test.each([80, 40])(
  "32 tasks fold around those at work in %i columns, and all of them leave a record",
  async (columns) => {
    const { emit, end, text } = delegate(numbered(32), { running: [20, 21, 22, 23, 24, 25], columns });
    for (let index = 0; index < 20; index++) end(index, { status: "finished", answer: "Fine." });
    const screen = await text(300);
    expect(screen.split("\n")).toHaveLength(24);
    expect(screen).toMatch(/32 tasks · 6 running · 6 queued[\s\S]*#1\.21 [\s\S]*#1\.26 [\s\S]*… \d+ more/);
    emit({ type: "call_state", id: "d", state: done });
    emit({ type: "batch_end" });
    expect(taskRows(await text(300))).toHaveLength(32);
  },
);

test("a title cannot act on the terminal, take a second row, or close its quotes in the gate", async () => {
  const { gates, tasks, text } = delegate(['a": ls\n\x1b[2J\u202e']);
  const question = { call: call("q", "shell", "rm"), task: tasks[0], preview: { kind: "text", text: "rm" }, rules: [] };
  void gates.ask([question], new AbortController().signal);
  const screen = await text();
  expect(taskRows(screen)[0]).toContain('a": ls \\x1b[2J');
  expect(screen).toContain(`task "a': ls \\x1b[2J\\u{202e}": shell`);
});

test("the inspector shows a task's answer and calls, and steps into each call", () => {
  const { display, inTask, end } = delegate(numbered(2));
  inTask(1, { type: "call_state", id: "same", state: done });
  end(1, { status: "finished", answer: "Two bugs.", changed: ["a.ts"] });
  const inspector = pager(() => callPages(display.conversation.calls, "/"), "1.2");
  const shown = () => inspector.lines({ width: 70, height: 20 }).map(plainText).join("\n");
  expect(shown()).toMatch(/#1\.2 Review 2 +✓ finished[\s\S]*Two bugs\.[\s\S]*a\.ts[\s\S]*✓ #1\.2\.1 read_file f1\.ts/);
  inspector.press({ name: "right" });
  expect(shown()).toMatch(/#1\.2\.1 read_file[\s\S]*file text/);
});
