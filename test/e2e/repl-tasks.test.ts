import { expect, test } from "vitest";
import { latch } from "../support/batch.ts";
import { ARMED, IDLE, KEY, repl, terminalSandbox, write } from "../support/repl.ts";
import { conversations, delegate, requestsOf, task } from "../support/tasks.ts";

const never = { beforeStop: () => new Promise(() => {}) };

test("Esc stops every task, and a finished task's answer stays for /show and for the model", async () => {
  const script = conversations({ main: [{ calls: [delegate(task("검토"), task("slow"))] }], slow: [never] });
  const box = await repl(script, { say: "go" });
  const { terminal } = box;
  await terminal.until("2 tasks · 1 running · 1 finished");
  terminal.type(KEY.esc);
  await terminal.until(/✓ #1\.1 검토 +검토 done.*tokens.*\n- #1\.2 slow[\s\S]*Interrupted[\s\S]*Ask anything/);
  expect(terminal.screen).not.toContain('"title"');
  terminal.type("/show 1.1\r");
  await terminal.until("Answer\n┃ │ 검토 done");
  terminal.type("q");
  await terminal.until(IDLE);
  terminal.type("and?\r");
  await terminal.until("main done");
  expect(requestsOf(box, "main").at(-1).results[0].text).toContain("검토 done");
});

test.each([
  ["the REPL", ["go"]],
  ["`run`", ["run", "go"]],
])("in %s a question that arrives while another is read waits, and is asked under its task's name", async (_, args) => {
  const later = latch();
  const script = conversations({
    main: [{ calls: [delegate(task("early"), task("late"))] }],
    early: [{ calls: [write("early.txt")] }],
    late: [{ calls: [write("late.txt")], beforeStop: later.wait }],
  });
  const { open, has } = await terminalSandbox(script);
  const terminal = open(...args);
  await terminal.until(ARMED);
  later.open();
  await terminal.until(/#1\.2 late +waiting: write_file late.txt/);
  expect(terminal.screen).toMatch(/Approve this call\?[\s\S]*#1\.1 task "early": write_file early.txt/);
  terminal.type("y");
  await terminal.until(/#1\.2 task "late": write_file late.txt[\s\S]*y approve/);
  terminal.type("n");
  await terminal.until("main done");
  expect(["early.txt", "late.txt"].map(has)).toEqual([true, false]);
});
