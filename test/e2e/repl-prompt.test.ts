import { statSync } from "node:fs";
import { expect, test } from "vitest";
import { ctrl, held, IDLE, KEY, repl, terminalSandbox } from "../support/repl.ts";

test("the real cursor sits at the caret while Korean is typed and edited", async () => {
  const { terminal } = await repl();
  terminal.type("안녕 a");
  await terminal.until("> 안녕 a");
  expect(terminal.cursor).toMatchObject({ column: 8, text: "> 안녕 a" });
  expect(terminal.cursorShown).toBe(true);
  terminal.type(`${KEY.left.repeat(3)}하`);
  await terminal.until("> 안하녕 a");
  expect(terminal.cursor.column).toBe(6);
});

test("a last syllable that arrives together with Enter is sent", async () => {
  const { terminal, request } = await repl();
  terminal.type("안녕하세");
  await terminal.until("안녕하세");
  terminal.type("요\r");
  expect((await request(0)).userText).toBe("안녕하세요");
});

test("frames of a running turn leave the row of a syllable being composed alone", async () => {
  const { terminal } = await repl([{ calls: [held()] }], { args: ["--yes"], say: "go" });
  await terminal.until("1 running");
  terminal.type("한글");
  await terminal.until("> 한글");
  const [from, before] = [terminal.raw.length, terminal.screen];
  await terminal.until(() => terminal.screen !== before);
  expect(terminal.raw.slice(from)).not.toContain("한글");
  expect(terminal.cursor).toMatchObject({ column: 6, text: "> 한글" });
});

test("Hangul and emoji wrap by width at the line's end, and Backspace deletes by grapheme", async () => {
  const { terminal, request } = await repl([], { columns: 40 });
  terminal.type(`${"가".repeat(18)}나다`);
  await terminal.until("나다");
  expect(terminal.screen).toContain(`> ${"가".repeat(18)}\n  나다`);
  expect(terminal.cursor).toMatchObject({ column: 6, text: "  나다" });
  terminal.type(`${KEY.backspace.repeat(2)}😀`);
  await terminal.until("😀");
  expect(terminal.cursor).toMatchObject({ column: 4, text: "  😀" });
  terminal.type(`👨‍👩‍👧${"한".normalize("NFD")}${KEY.backspace.repeat(2)}\r`);
  expect((await request(0)).userText).toBe(`${"가".repeat(18)}😀`);
});

test.each([
  ["marked", (terminal, text) => terminal.paste(text)],
  ["unmarked", (terminal, text) => terminal.type(text.replaceAll("\n", "\r"))],
])("a paste of 500 lines, %s, is one message, not sent until Enter", async (_, paste) => {
  const { terminal, server, request } = await repl();
  const text = Array.from({ length: 500 }, (_, index) => `줄 ${index + 1}`).join("\n");
  paste(terminal, text);
  await terminal.until("500 lines");
  expect(terminal.cursor.text).toMatch(/^> \[paste \d+: 500 lines\]$/);
  expect(server.requests).toEqual([]);
  terminal.type(`${ctrl("e")}\r`);
  expect((await request(0)).userText).toBe(text);
  await terminal.until("… 488 more lines");
});

test("Ctrl-G edits the whole draft in the editor, and a failed editor leaves it alone", async () => {
  const editor = '[ -e fail ] && exit 1; touch fail; read -r more; echo "$more" >> "$2"';
  const { terminal, request } = await repl([], { files: { "edit.sh": editor }, env: { VISUAL: "sh edit.sh -w" } });
  terminal.paste("줄\n".repeat(9));
  terminal.type(ctrl("g"));
  await terminal.until(() => !terminal.emulator.modes.bracketedPasteMode);
  terminal.type("끝\r");
  await terminal.until("10 lines, showing");
  terminal.type(ctrl("g"));
  await terminal.until("so the draft is unchanged");
  terminal.type("\r");
  expect((await request(0)).userText).toBe(`${"줄\n".repeat(9)}끝`);
});

test("a pasted ! starts no command, @ finds a file by a part of its path, and a dragged image is attached", async () => {
  const png = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==";
  const files = { "src/deep/장바구니.ts": "CART", "내 화면.png": Buffer.from(png, "base64") };
  const { terminal, request, root } = await repl([], { files });
  terminal.paste("!!! warning\nrm -r src\n");
  terminal.type("@바구");
  await terminal.until("  src/deep/장바구니.ts");
  terminal.type("\t");
  terminal.paste(`${root}/내\\ 화면.png `);
  terminal.type("\r");
  const sent = JSON.stringify((await request(0)).body.messages);
  for (const part of ["!!! warning", "CART", png]) expect(sent).toContain(part);
});

test("Shift+Enter, Alt+Enter and a backslash each start a new line", async () => {
  const { request } = await repl([], { say: "a\x1b[13;2ub\x1b[27;2;13~c\x1b\rd\\\re" });
  expect((await request(0)).userText).toBe("a\nb\nc\nd\ne");
});

test("prompts are remembered across runs, in a file that only the owner reads", async () => {
  const { terminal, open, home } = await repl(["one", "two"], { say: "첫 질문" });
  await terminal.until(/one[\s\S]*Ask anything/);
  terminal.type("second\r");
  await terminal.until(/two[\s\S]*Ask anything/);
  const next = open();
  await next.until(IDLE);
  next.type(`draft${KEY.up}${KEY.up}`);
  await next.until("> 첫 질문");
  next.type(KEY.down + KEY.down);
  await next.until("> draft");
  next.type(`${ctrl("r")}질`);
  await next.until("> 첫 질문\nsearch: 질");
  expect(statSync(`${home}/.local/state/parallel-agent/prompts.jsonl`).mode & 0o777).toBe(0o600);
});

test("Tab completes commands and paths, and goes through the choices", async () => {
  const { terminal } = await repl([], { files: { "src/alpha.ts": "", "src/alps.ts": "" } });
  terminal.type("/pa");
  await terminal.until("/parallel [on|off]");
  terminal.type("\toff\r");
  await terminal.until("· parallel off ·");
  terminal.type("read s\t\t");
  await terminal.until("> read src/alp\n  alpha.ts\n  alps.ts");
  terminal.type("\t\t");
  await terminal.until("> read src/alps.ts\n");
  expect(terminal.screen).toContain("▸ alps.ts");
});

test("a command with an argument that it does not take runs nothing, and stays in the draft", async () => {
  const { terminal } = await repl([]);
  terminal.type("/undo --help\r");
  await terminal.until(/Use \/undo \[skip\][\s\S]*> \/undo --help/);
  expect(terminal.screen).not.toMatch(/nothing to undo/i);
});

test("a paste that ends in a backslash is sent as it is", async () => {
  const { terminal, request } = await repl([]);
  terminal.type("\x1b[200~C:\\temp\\\x1b[201~");
  await terminal.until("> C:\\temp\\");
  terminal.type("\r");
  expect((await request(0)).userText).toBe("C:\\temp\\");
});

test("words typed while the agent works are queued, and follow the results", async () => {
  const { terminal, write, request } = await repl([{ calls: [held()] }], { args: ["--yes"], say: "go" });
  await terminal.until("1 running");
  terminal.type("also this\r");
  await terminal.until("queued: also this");
  write({ go: "" });
  const { results, userText } = await request(1);
  expect([results.length, userText]).toEqual([1, "also this"]);
  await terminal.until(IDLE);
  expect(terminal.count("also this")).toBe(1);
});

test("Esc interrupts the turn, and queued words return to the draft", async () => {
  const { terminal, server } = await repl([{ calls: [held()] }], { args: ["--yes"], say: "go" });
  await terminal.until("1 running");
  terminal.type("later\r");
  await terminal.until("queued: later");
  terminal.type(KEY.esc);
  await terminal.until("! Interrupted");
  expect(terminal.cursor).toMatchObject({ text: "> later", column: 7 });
  expect(server.requests).toHaveLength(1);
});

test("Ctrl-C interrupts, else clears the draft, else exits on the second press", async () => {
  const { terminal } = await repl([{ calls: [held()] }], { args: ["--yes"], say: "go" });
  await terminal.until("1 running");
  terminal.type(`kept${ctrl("c")}`);
  await terminal.until(/Interrupted\n\n.*reply\n> kept/);
  terminal.type(ctrl("c"));
  await terminal.until(IDLE);
  terminal.type(ctrl("c"));
  await terminal.until("again to exit");
  terminal.type(ctrl("c"));
  expect(await terminal.exited).toBe(0);
});

test("commands act on the agent, and a sentence that only looks like one is kept", async () => {
  const { terminal, request } = await repl(["first"], { rows: 50, say: "hello" });
  await terminal.until(/^first$/m);
  terminal.type("/help\r/tools\r/model claude-haiku-4-5\r/clear\r");
  await terminal.until(/New conversation[\s\S]*claude-haiku-4-5 · ask first · 0% context/);
  expect(terminal.all).toMatch(/\/exit +Leave/);
  expect(terminal.all).toMatch(/edit_file +built-in/);
  terminal.type("/tmp is full\r");
  await terminal.until("Unknown command /tmp");
  expect(terminal.cursor.text).toBe("> /tmp is full");
  terminal.type(`${ctrl("a")} \r`);
  expect((await request(1)).body.messages).toHaveLength(1);
  terminal.type("/exit\r");
  expect(await terminal.exited).toBe(0);
});

test("Esc interrupts a command that waits for the model", async () => {
  const { terminal, request } = await repl(["first", { beforeStop: () => new Promise(() => {}) }], { say: "hello" });
  await terminal.until("first");
  terminal.type("/compact\r");
  await request(1);
  terminal.type(KEY.esc);
  await terminal.until(/Interrupted[\s\S]*Ask anything/);
  expect(terminal.screen).not.toContain("✗");
});

test("a resumed conversation shows what was said", async () => {
  const { terminal, open } = await repl(["It is **four**."], { say: "two and two?" });
  await terminal.until(/four[\s\S]*Ask anything/);
  terminal.type(ctrl("d"));
  await terminal.exited;
  const next = open("--continue");
  await next.until("It is four.");
  expect(next.screen).toContain("> two and two?\n\nIt is four.");
});

test("a command that only reports acts in mid-turn, and holds up no words behind it", async () => {
  const { terminal, request, write } = await repl([{ calls: [held()] }], { args: ["--yes"], say: "go" });
  await terminal.until("1 running");
  terminal.type("/cost\r");
  await terminal.until("Cache write");
  terminal.type("멈춰\r");
  await terminal.until("queued: 멈춰");
  write({ go: "" });
  expect((await request(1)).userText).toBe("멈춰");
});

test("after a resume, calls are numbered on from the earlier ones, and the agent's notes are not replayed", async () => {
  const calls = [{ name: "write_file", input: { path: "a", content: "" } }];
  const box = await terminalSandbox([{ calls }, "first answer", { calls }]);
  await box.run(["run", "--yes", "go"]);
  await box.run(["undo"]);
  const terminal = box.open("--continue", "--yes", "again");
  await terminal.until(/first answer[\s\S]*#2 write_file/);
  expect(terminal.screen).not.toContain("I undid");
});
