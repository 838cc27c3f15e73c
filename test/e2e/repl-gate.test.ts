import { expect, test } from "vitest";
import { call } from "../../fixtures/server/index.ts";
import { latch } from "../support/batch.ts";
import { ARMED, ctrl, IDLE, KEY, repl, terminalSandbox, write } from "../support/repl.ts";

const shell = (command) => call("shell", { command });

test("one gate shows a batch's diffs and commands with their footprints, while its reads run", async () => {
  const calls = [
    call("edit_file", { path: "a.txt", old_text: "old", new_text: "new" }),
    call("read_file", { path: "b.txt" }),
    call("shell", { command: "touch out.txt" }),
  ];
  const { terminal, read, has } = await repl([{ calls }], {
    files: { "a.txt": "old\n", "b.txt": "b" },
    rows: 40,
    say: "go",
  });
  await terminal.until(/✓ #2 read_file[\s\S]*y approve all/);
  expect(terminal.screen).toMatch(/#1 edit_file a.txt {2}\+1 -1\n┃ {2}1 │ -old\n┃ {2}1 │ \+new/);
  expect(terminal.screen).toMatch(/#3 shell\n┃ │ touch out.txt/);
  expect(terminal.cellOf("-old").getBgColor()).not.toBe(terminal.cellOf("+new").getBgColor());
  expect(read("a.txt")).toBe("old\n");
  terminal.type("y");
  await terminal.until(IDLE);
  expect([read("a.txt"), has("out.txt")]).toEqual(["new\n", true]);
});

test.each([
  ["ㅛ", true],
  ["ㅛ\r", true],
  ["Y", true],
  ["ㅜ", false],
  ["n", false],
])("%j at the gate approves: %s", async (keys, approves) => {
  const { terminal, has, request } = await repl([{ calls: [write("a.txt")] }], { say: "go" });
  await terminal.until(ARMED);
  terminal.type(keys);
  const { results } = await request(1);
  expect([has("a.txt"), results[0].text.includes("denied")]).toEqual([approves, !approves]);
});

test("a compound command asks, though its first part is allowed", async () => {
  const commands = ["npm test && rm -rf x", "npm test $(touch y)", "npm test > ~/.profile"];
  const { terminal } = await repl([{ calls: commands.map(shell) }], {
    args: ["--allow", "shell(npm test*)"],
    rows: 40,
    say: "go",
  });
  await terminal.until(ARMED);
  for (const command of commands) expect(terminal.screen).toContain(`┃ │ ${command}\n`);
});

test("typing as the gate appears does not answer it, and the text is kept", async () => {
  const reply = latch();
  const { terminal, has, request } = await repl([{ calls: [write("a.txt")], beforeStop: reply.wait }], { say: "go" });
  await terminal.until("write_file");
  let typed = 0;
  const typeY = async () => {
    const { column } = terminal.cursor;
    terminal.type("y");
    typed++;
    await terminal.until(() => terminal.cursor.column !== column);
  };
  await typeY();
  reply.open();
  while (!terminal.screen.includes("Approve this call?")) await typeY();
  await typeY();
  await terminal.until(ARMED);
  expect(has("a.txt")).toBe(false);
  terminal.type("n");
  await terminal.until("done");
  terminal.type("\r");
  expect((await request(2)).userText).toBe("y".repeat(typed));
});

test("a paste never answers the gate, nor does a run of letters", async () => {
  const { terminal, has } = await repl([{ calls: [write("a.txt")] }], { say: "go" });
  await terminal.until(ARMED);
  terminal.paste("y");
  await terminal.until(/y approve[\s\S]*> y$/);
  terminal.type("yes");
  await terminal.until(/y approve[\s\S]*> yyes$/);
  expect(has("a.txt")).toBe(false);
});

test('"always" on the first of five like calls spares the other four, and later ones', async () => {
  const five = [1, 2, 3, 4, 5].map((n) => write(`${n}.txt`));
  const { terminal, has } = await repl([{ calls: five }, { calls: [write("6.txt")] }], { say: "go" });
  await terminal.until(ARMED);
  terminal.type("s");
  await terminal.until("Approve call 1 of 5?");
  expect(terminal.screen).toContain("always = write_file");
  terminal.type("a");
  await terminal.until(IDLE);
  expect([1, 2, 3, 4, 5, 6].filter((n) => has(`${n}.txt`))).toHaveLength(6);
  expect(terminal.all).toContain("Allowed for this conversation: write_file");
});

test("calls are chosen one by one, and a denial's reason reaches the model", async () => {
  const { terminal, has, request } = await repl([{ calls: ["a", "b", "c"].map((name) => write(name)) }], { say: "go" });
  await terminal.until(ARMED);
  for (const [key, next] of [
    ["s", "1 of 3"],
    ["n", "2 of 3"],
    [KEY.left, "1 of 3"],
    ["y", "2 of 3"],
    ["r", "Reason:"],
    ["이름이 틀림", "틀림"],
  ]) {
    terminal.type(key);
    await terminal.until(next);
  }
  expect(terminal.cursor).toMatchObject({ text: "┃ Reason: 이름이 틀림", column: 21 });
  terminal.type("\r");
  await terminal.until(/3 of 3[\s\S]*y approve/);
  terminal.type("y");
  expect((await request(1)).results[1].text).toMatch(/denied.*이름이 틀림/);
  expect(["a", "b", "c"].filter(has)).toEqual(["a", "c"]);
});

test("the gate spells out control characters, and wraps a long command whole", async () => {
  const command = `rm x\r\x1b[2Kls \u202e ${"a".repeat(200)} END`;
  const { terminal } = await repl([{ calls: [shell(command)] }], { say: "go", rows: 40 });
  await terminal.until(ARMED);
  const shown = terminal.rows.filter((row) => /^┃ [│┆]/.test(row)).map((row) => row.slice(4));
  expect(shown.join("")).toBe(`rm x\\r\\x1b[2Kls \\u{202e} ${"a".repeat(200)} END`);
  expect(terminal.raw).not.toContain("\u202e");
  expect(terminal.raw).not.toContain("\x1b[2Kls");
});

test("a long diff scrolls within a 24-row window, and leaves the scrollback as it was", async () => {
  const content = Array.from({ length: 300 }, (_, index) => `row ${index + 1}\n`).join("");
  const { terminal } = await repl([{ calls: [write("big.txt", content), shell("touch after")] }], {
    say: "first words",
  });
  await terminal.until(ARMED);
  expect(terminal.screen).toMatch(
    /Approve 2 calls\?[\s\S]*#2 shell touch after[\s\S]*\+row 1\n[\s\S]*↓ \d+ more lines/,
  );
  terminal.type(KEY.end);
  await terminal.until("+row 300");
  terminal.type("y");
  await terminal.until(IDLE);
  expect(["parallel-agent  /", "> first words", "┃"].map((text) => terminal.count(text))).toEqual([1, 1, 0]);
});

test("an edit behind a command opens a second gate, with the file as the command left it", async () => {
  const calls = [
    shell("echo made > a.txt"),
    call("edit_file", { path: "a.txt", old_text: "made", new_text: "edited" }),
  ];
  const { terminal, read } = await repl([{ calls }], { say: "go" });
  await terminal.until(ARMED);
  terminal.type("y");
  await terminal.until(/-made[\s\S]*y approve/);
  terminal.type("y");
  await terminal.until(IDLE);
  expect(read("a.txt")).toBe("edited\n");
});

test("Esc at the gate interrupts, and nothing is written", async () => {
  const { terminal, has } = await repl([{ calls: [write("a.txt")] }], { say: "go" });
  await terminal.until(ARMED);
  terminal.type(KEY.esc);
  await terminal.until(IDLE);
  expect([has("a.txt"), terminal.count("┃")]).toEqual([false, 0]);
});

test.each(["", "--quiet"])(
  "`run %s` in a pipeline asks on the terminal, and keeps stdout for the answer",
  async (flag) => {
    const box = await terminalSandbox([{ calls: [write("a.txt")] }, "the answer"]);
    const terminal = await box.shell();
    terminal.type(`echo data | $AGENT run ${flag} go > out.txt; echo "code $?"\r`);
    await terminal.until(ARMED);
    terminal.type("y");
    await terminal.until("code 0");
    expect([box.has("a.txt"), box.read("out.txt")]).toEqual([true, "the answer\n"]);
    expect(["the answer", "┃", "✓ #1 write_file"].map((text) => terminal.count(text))).toEqual([0, 0, flag ? 0 : 1]);
  },
);

test("a y typed before `run` opens its gate does not answer it, and Ctrl-C there is a SIGINT", async () => {
  const reply = latch();
  const box = await terminalSandbox([{ calls: [write("a.txt")], beforeStop: reply.wait }]);
  const terminal = await box.shell();
  terminal.type(`$AGENT run --quiet go; echo "code $?"\r`);
  await box.request(0);
  terminal.type("y");
  await terminal.until(/\ny$/);
  reply.open();
  await terminal.until(/Pause typing|code/);
  await terminal.until(ARMED);
  terminal.type(ctrl("c"));
  await terminal.until("code 130");
  expect(box.has("a.txt")).toBe(false);
});

test("w saves the rule for the workspace, and /rules lists and removes it", async () => {
  const made = (name) => ({ calls: [shell(`mkdir ${name}`)] });
  const { terminal, has, run, root } = await repl([made("a"), "ok", made("b"), "ok", made("c"), "ok", made("d")], {
    say: "go",
  });
  await terminal.until(ARMED);
  expect(terminal.screen).toContain("always = shell(mkdir *)");
  terminal.type("ㅈ");
  await terminal.until(/from now on[\s\S]*> Ask anything/);
  expect([(await run(["run", "go"])).code, (await run(["run", "--cwd", `${root}/a`, "go"])).code]).toEqual([0, 3]);
  terminal.type("/rules\r");
  await terminal.until(/Saved for this workspace:\s+1\. shell\(mkdir \*\)/);
  terminal.type("/rules remove 1\r");
  await terminal.until("Removed shell(mkdir *).");
  terminal.type("again\r");
  await terminal.until(ARMED);
  expect(["a", "b", "a/c", "d", ".parallel-agent"].map(has)).toEqual([true, true, false, false, false]);
});

test("ㄷ accepts edits but approves no command, and Shift+Tab moves on through the modes", async () => {
  const script = [
    { calls: [write("a"), shell("touch b")] },
    { calls: [write("c")] },
    "ok",
    { calls: [write("d")] },
    "no",
  ];
  const { terminal, has } = await repl(script, { say: "go" });
  await terminal.until("e accept edits");
  terminal.type("ㄷ");
  await terminal.until(/Approve this call\?[\s\S]*touch b[\s\S]*y approve/);
  terminal.type("n");
  await terminal.until(/· accept edits ·[\s\S]*> Ask anything/);
  terminal.type("\x1b[Z");
  await terminal.until("· read-only ·");
  terminal.type("again\r");
  await terminal.until("denied: read-only");
  terminal.type("\x1b[Z");
  await terminal.until("· ask first ·");
  expect(["a", "b", "c", "d"].map(has)).toEqual([true, false, true, false]);
});

test("in `map`, each row is asked about on the terminal, and a row's @path attaches nothing", async () => {
  const script = ({ results, userText }) => (results.length > 0 ? "ok" : { calls: [write(`${userText[0]}.out`)] });
  const box = await terminalSandbox(script, { files: { "in.txt": "1 @a.txt\n2\n", "a.txt": "AAA" } });
  const terminal = box.open(
    "map",
    "{line}",
    "--input",
    "in.txt",
    "--out",
    "out.jsonl",
    "--jobs",
    "1",
    "--tools",
    "write_file,read_file",
  );
  await terminal.until(/1\.out[\s\S]*y approve/);
  terminal.type("y");
  await terminal.until(/2\.out[\s\S]*y approve/);
  terminal.type("n");
  await terminal.exited;
  expect(["1.out", "2.out"].map(box.has)).toEqual([true, false]);
  expect(JSON.stringify(box.server.requests.map(({ body }) => body))).not.toContain("AAA");
});
