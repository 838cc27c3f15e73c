import { expect, test } from "vitest";
import { call } from "../../fixtures/server/index.ts";
import { ARMED, IDLE, KEY, repl, write } from "../support/repl.ts";

const edit = (old_text, new_text) => call("edit_file", { path: "a.ts", old_text, new_text });
const files = { "a.ts": "let a = 1;\nlet b = 2;\n" };

/** Types a line, and waits until the window shows what it should and the prompt is back. */
async function enter(terminal, line, wanted) {
  terminal.type(`${line}\r`);
  await terminal.until(() => wanted.test(terminal.screen) && terminal.screen.includes(IDLE));
}

test("edits are shown as they happen, by /diff and on resuming, and /rewind takes them back", async () => {
  const script = [{ calls: [edit("1", "10")] }, "One.", { calls: [edit("2", "20"), write("b.md")] }, "Two.", "Again."];
  const { terminal, open, read, has, request } = await repl(script, { files, args: ["--yes"], rows: 40 });
  await enter(
    terminal,
    "first",
    /a\.ts {2}\+1 -1[^\n]*\n +1 │ -let a = 1;\n.*One\.\n\nChanged a\.ts {2}\+1 -1 · \/diff · \/undo/s,
  );
  expect(terminal.cellOf("10;").getBgColor()).not.toBe(terminal.cellOf("+let").getBgColor());
  await enter(terminal, "second", /Changed a\.ts, b\.md {2}\+2 -1/);
  await enter(terminal, "/diff", /Changes in this conversation {2}2 files {2}\+3 -2.*b\.md +\+1 -0 new/s);
  await enter(terminal, "/diff 1", /Changes in turn 1 {2}1 file {2}\+1 -1/);
  terminal.type("/exit\r");
  await terminal.exited;

  const resumed = open("--continue");
  await resumed.until(
    /> first\n\n✓ #1 edit_file a\.ts {2}\+1 -1[^\n]*\n +1 │ -let a.*✓ #3 write_file.*Two\..*Ask anything/s,
  );
  resumed.type("/show 2\r");
  await resumed.until(/Changes\n.*a\.ts.*-let b = 2;/s);
  resumed.type("q");
  await resumed.until(IDLE);
  for (const [key, said] of [
    [KEY.esc, "Nothing was rewound."],
    ["y", "Rewound to before turn 2."],
  ]) {
    expect(has("b.md")).toBe(true);
    resumed.type("/rewind\r");
    await resumed.until(/▸ 2 .* second\n.* 1 .* first/);
    resumed.type("\r");
    await resumed.until(/Rewind to before turn 2\?.*would remove +b\.md.*y yes {2}n no/s);
    resumed.type(key);
    await resumed.until(said);
  }
  await resumed.until(/> second$/);
  expect([read("a.ts"), has("b.md")]).toEqual(["let a = 10;\nlet b = 2;\n", false]);
  resumed.type(" try\r");
  expect(JSON.stringify((await request(4)).body.messages)).toMatch(/^(?!.*Two\.).*One\..*second try/);
});

test("an edit that the gate has shown to its end keeps only its counts, and a long /diff opens in the pager", async () => {
  const long = Array.from({ length: 100 }, (_, index) => `line ${index}.\n`).join("");
  const script = [{ calls: [write("unread.txt", long)] }, { calls: [write("long.txt", long)] }, "Written."];
  const { terminal } = await repl(script, { say: "go" });
  await terminal.until(ARMED);
  terminal.type("y");
  await terminal.until(/#2 write_file long.*y approve/s);
  expect(terminal.all).toMatch(/✓ #1 write_file unread\.txt[^\n]*\n +1 │ \+line 0\./);
  terminal.type(KEY.end);
  await terminal.until(/line 99.*y approve/s);
  terminal.type("y");
  await terminal.until(/✓ #2 write_file long\.txt {2}\+100 -0 new[^\n]*\n\nWritten\..*Changed long\.txt/s);
  terminal.type("/diff\r");
  await terminal.until(/line 0\..*more lines.*esc close/s);
  terminal.type(KEY.end);
  await terminal.until("+line 99.");
});

test("/trust reviews a project, and loads it into the same conversation only after a yes", async () => {
  const config = 'tools:\n  greet:\n    description: Says "hello".\n    run: [echo, hello]\n';
  const options = { files: { ".parallel-agent/config.yaml": config }, rows: 40 };
  const { terminal, request } = await repl(["One.", "Two.", "Three."], options);
  await terminal.until("`/trust` to review");
  await enter(terminal, "first", /One\./);
  for (const [index, [key, said, answer]] of [
    ["n", /Not trusted\./, /Two\./],
    ["y", /Loaded \.parallel-agent\/config\.yaml/, /Three\./],
  ].entries()) {
    terminal.type("/trust\r");
    await terminal.until(/Trust this project\?.*run: \[echo, hello\].*y yes/s);
    terminal.type(key);
    await terminal.until(() => said.test(terminal.screen) && terminal.screen.includes(IDLE));
    await enter(terminal, "next", answer);
    const { tools, messages } = (await request(index + 1)).body;
    expect(tools.some(({ name }) => name === "greet")).toBe(key === "y");
    expect(JSON.stringify(messages)).toContain("first");
  }
  expect(terminal.count("> first")).toBe(1);
});

test("read-only mode outlasts /trust in a conversation that has not begun", async () => {
  const { terminal } = await repl([], { files: { ".parallel-agent/config.yaml": "concurrency: 4\n" } });
  terminal.type("\x1b[Z\x1b[Z");
  await terminal.until("· read-only ·");
  terminal.type("/trust\r");
  await terminal.until("y yes");
  terminal.type("y");
  await terminal.until(/Loaded \.parallel.*Ask anything/s);
  expect(terminal.screen).toContain("· read-only ·");
});

test("a REPL that one of the agent's commands has started cannot trust a project", async () => {
  const options = { files: { ".parallel-agent/config.yaml": "concurrency: 4\n" }, env: { PARALLEL_AGENT_CHILD: "1" } };
  const { terminal } = await repl([], { ...options, say: "/trust" });
  await terminal.until("Only a person can trust a project");
  expect(terminal.all).not.toContain("Trust this project?");
});
