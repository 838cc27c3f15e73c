import { expect, test } from "vitest";
import { call } from "../../fixtures/server/index.ts";
import { latch } from "../support/batch.ts";
import { ARMED, ctrl, held, IDLE, KEY, repl, terminalSandbox, write } from "../support/repl.ts";

const yes = { args: ["--yes"], say: "first words" };
/** Checks then overlap on any machine, and see the file that ends them. */
const overlapping = { ...yes, args: ["--yes", "--sandbox", "trust"] };

test("rows show a running command's latest line and what a call waits for, then leave a record", async () => {
  const calls = [
    held("echo one; echo two"),
    call("read_file", { path: "a.txt" }),
    call("get_time", { timezone: "Nowhere" }),
  ];
  const { terminal, write } = await repl([{ calls }], { ...yes, files: { "a.txt": "" } });
  await terminal.until(/└ two[\s\S]*✗ #3/);
  expect(terminal.screen).toMatch(/#1 shell +echo one.*━+ +\d/);
  expect(terminal.screen).toMatch(/○ #2 read_file a.txt +waits for #1 shell/);
  write({ go: "" });
  await terminal.until(IDLE);
  expect(terminal.screen).toMatch(/3 calls in \S+ · 1 failed\n✓ #1 shell/);
  expect(terminal.screen).toMatch(/claude-opus-5 · approve all · \d+% context · \$0\.\d+ · 3\.0 calls\/reply/);
});

test("200 calls fit a 24-row window, and the scrollback is neither wiped nor repeated", async () => {
  const calls = Array.from({ length: 200 }, (_, index) => call("read_file", { path: index === 150 ? "missing" : "a" }));
  calls[100] = held("true", { access: "read" });
  const { terminal, write } = await repl([{ calls }], { ...overlapping, files: { a: "a" } });
  await terminal.until("200 calls · 1 running · 198 done · 1 failed");
  expect(terminal.screen).toMatch(/#101 shell[\s\S]*✗ #151 read_file[\s\S]*… \d+ more/);
  expect(terminal.count("200 calls")).toBe(1);
  write({ go: "" });
  await terminal.until(IDLE);
  const counts = ["parallel-agent  /", "> first words", "200 calls", "#151", "running"].map((text) =>
    terminal.count(text),
  );
  expect(counts).toEqual([1, 1, 1, 1, 0]);
  for (const wipe of ["\x1b[2J", "\x1b[3J"]) expect(terminal.raw).not.toContain(wipe);
});

test("resizing the window leaves no lines behind", async () => {
  const calls = ["하나", "둘", "셋"].map((word) => held(`echo ${word}`, { access: "read" }));
  const { terminal, write } = await repl([{ calls }], { ...overlapping, columns: 100, rows: 30 });
  await terminal.until(/└ 하나[\s\S]*└ 둘[\s\S]*└ 셋/);
  for (const [columns, rows] of [
    [60, 30],
    [40, 24],
    [120, 40],
    [80, 20],
  ]) {
    const from = terminal.raw.length;
    terminal.resize(columns, rows);
    await terminal.until(() => terminal.raw.includes("Type to queue", from));
    const counts = ["> first words", "3 calls", "#1", "#3", "Working", "calls/reply"].map((text) =>
      terminal.count(text),
    );
    expect(counts, terminal.all).toEqual([1, 1, 1, 1, 1, 1]);
  }
  write({ go: "" });
  await terminal.until(IDLE);
  expect(["#1", "running", "Working"].map((text) => terminal.count(text))).toEqual([1, 0, 0]);
});

test("a window that holds 200 calls can narrow by almost half and leave no lines behind", async () => {
  const calls = [held(), ...Array.from({ length: 199 }, () => call("read_file", { path: "a" }))];
  const { terminal } = await repl([{ calls }], yes);
  await terminal.until(/199 waiting[\s\S]*Working/);
  const from = terminal.raw.length;
  terminal.resize(45, 24);
  await terminal.until(() => terminal.raw.includes("Type to queue", from));
  expect(["> first words", "200 calls", "#2 "].map((text) => terminal.count(text))).toEqual([1, 1, 1]);
});

test("thinking and Markdown stream in, and a long answer stands once", async () => {
  const end = latch();
  const items = Array.from({ length: 60 }, (_, index) => `- item ${index + 1}.`).join("\n");
  const text = `${items}\n\n**"key"**는 굵게`;
  const script = [
    { thinking: "Let me see.", text, beforeBlock: (index) => index === 1 && first.wait(), beforeStop: end.wait },
  ];
  const first = latch();
  const { terminal } = await repl(script, yes);
  await terminal.until("┆ Let me see.");
  first.open();
  await terminal.until(/"key"는 굵게\n\n. Writing/);
  expect(terminal.cellOf('"key"').isBold()).toBeTruthy();
  end.open();
  await terminal.until(IDLE);
  expect(["Let me see.", "• item 1.", "• item 60."].map((text) => terminal.count(text))).toEqual([1, 1, 1]);
});

test("a retry shows its wait, and nothing of the failed attempt stands twice", async () => {
  const [fault, again] = [latch(), latch()];
  const reply = { text: "Half a reply.", calls: [call("get_time", { timezone: "UTC" })] };
  const script = [{ ...reply, beforeStop: fault.wait, fault: "overloaded" }, () => again.wait().then(() => reply)];
  const { terminal } = await repl(script, yes);
  await terminal.until("get_time");
  fault.open();
  await terminal.until(/Retry \d in \ds: /);
  expect(terminal.count("Half a reply.")).toBe(0);
  again.open();
  await terminal.until(IDLE);
  expect(["Half a reply.", "#2 get_time", "#1"].map((text) => terminal.count(text))).toEqual([1, 1, 0]);
});

test("Ctrl-O and /show open any call's whole input and output", async () => {
  const calls = [call("shell", { command: "seq 1 100" }), call("get_time", { timezone: "Asia/Seoul" })];
  const { terminal } = await repl([{ calls }], yes);
  await terminal.until(/done[\s\S]*Ask anything/);
  terminal.type(ctrl("o"));
  await terminal.until("timezone: Asia/Seoul");
  terminal.type(KEY.esc);
  await terminal.until(IDLE);
  terminal.type("/show 1\r");
  await terminal.until("command: seq 1 100");
  terminal.type(KEY.end);
  await terminal.until("│ 100\n");
});

test("escape sequences from the model and from tools reach the terminal only spelled out", async () => {
  const evil = "\x1b]0;owned\x07";
  const calls = [call("shell", { command: "printf 'a\\033]0;owned\\007'; exit 1" })];
  const { terminal } = await repl([{ thinking: evil, text: `${evil} &#27;]0;owned`, calls }], yes);
  await terminal.until(/done[\s\S]*Ask anything/);
  expect(terminal.all).toContain("\\x1b]0;owned\\x07");
  expect(terminal.raw).not.toContain("\x1b]");
});

test("CI=true does not stop live frames, and NO_COLOR leaves every state readable at 40 columns", async () => {
  const calls = [call("read_file", { path: "missing" }), write("a.txt"), call("shell", { command: "touch b" })];
  const { terminal } = await repl([{ calls }], { env: { CI: "true", NO_COLOR: "1" }, columns: 40, say: "go" });
  await terminal.until(ARMED);
  terminal.type("n");
  await terminal.until(IDLE);
  expect(terminal.screen).toMatch(/✗ #1 read_file[\s\S]*⊘ #2 write_f.*denied/);
  expect(terminal.raw.replaceAll("\x1b", "ESC")).not.toMatch(/ESC\[[\d;]*m/);
});

test("a terminal with a light background gets colours that suit it", async () => {
  const colourUnder = async (COLORFGBG) =>
    (await repl([], { env: { COLORFGBG } })).terminal.cellOf("parallel-agent").getFgColor();
  expect(await colourUnder("0;15")).not.toBe(await colourUnder("15;0"));
});

test("TERM=dumb gets the prompt, the gate and the record without one escape sequence", async () => {
  const box = await terminalSandbox([{ calls: [write("a.txt", "hello\n")] }, "Written."], { env: { TERM: "dumb" } });
  const terminal = box.open();
  await terminal.until(/^>$/m);
  terminal.type("go\r");
  await terminal.until("Approve? [y/n");
  expect(terminal.screen).toContain("+hello");
  terminal.type("y");
  await terminal.until("Written.");
  expect(terminal.screen).toContain("✓ #1 write_file");
  expect(terminal.raw).not.toContain("\x1b");
});

test("a key redraws only the row that it changes", async () => {
  const { terminal } = await repl(["Hello."], yes);
  await terminal.until(/Hello[\s\S]*Ask anything/);
  const from = terminal.raw.length;
  terminal.type("x");
  await terminal.until("> x");
  expect(terminal.raw.slice(from)).not.toMatch(/Hello|calls\/reply/);
});

test("demo runs in this UI, gate and all", async () => {
  const terminal = (await terminalSandbox([], { rows: 40 })).open("demo");
  await terminal.until(ARMED);
  terminal.type("y");
  await terminal.until(/up to these 39[\s\S]*y approve/);
  terminal.type("y");
  expect(await terminal.exited).toBe(0);
  expect(terminal.all).toMatch(/8 calls in .* summed[\s\S]*all four checks pass[\s\S]*Refunded 39 of/);
});

test("two edits among 60 reads stay named, in the REPL and in a headless run", async () => {
  const reads = Array.from({ length: 60 }, () => call("read_file", { path: "a" }));
  const reply = () => ({ calls: [...reads, write("first.txt"), write("second.txt")] });
  const named = /✓ #61 write_file first.txt.*\n.*\+text\n✓ #62 write_file second.txt.*\n.*\+text\n… 47 more, read-only/;
  const { terminal } = await repl([reply()], { ...yes, files: { a: "a" } });
  await terminal.until(/Changed first[\s\S]*Ask anything/);
  expect(terminal.all).toMatch(named);
  const headless = (await terminalSandbox([reply()], { files: { a: "a" } })).open("run", "--yes", "go");
  expect(await headless.exited).toBe(0);
  expect(headless.all).toMatch(named);
});

test("a list nested 70 deep is shown", async () => {
  const text = Array.from({ length: 70 }, (_, level) => `${"  ".repeat(level)}- item${level}.`).join("\n");
  const { terminal } = await repl([{ text }], yes);
  await terminal.until(/item69\.[\s\S]*Ask anything/);
  expect(["item0.", "item35.", "item69."].map((item) => terminal.count(item))).toEqual([1, 1, 1]);
});

test("a window that is full of a streaming answer can narrow by half and leave no lines behind", async () => {
  const end = latch();
  const text = Array.from({ length: 40 }, (_, index) => `line${index}. ${"word ".repeat(20)}`).join("\n");
  const { terminal } = await repl([{ text, beforeStop: end.wait }], { ...yes, columns: 120 });
  await terminal.until("line39.");
  const from = terminal.raw.length;
  terminal.resize(60, 24);
  await terminal.until(() => terminal.raw.includes("Type to queue", from));
  end.open();
  await terminal.until(IDLE);
  expect(terminal.all.match(/line\d+/g)).toEqual(text.match(/line\d+/g));
});
