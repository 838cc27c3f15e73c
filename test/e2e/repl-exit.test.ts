import { expect, test } from "vitest";
import { ctrl, held, IDLE, terminalSandbox } from "../support/repl.ts";

// A preload tells the process id, and throws on SIGUSR2 as a fault in the program would.
const PRELOAD = `require("fs").writeFileSync("pid", String(process.pid));
process.on("SIGUSR2", () => { throw new Error("boom"); });`;

test.each([
  ["/exit", 0, ({ terminal }) => terminal.type("/exit\r")],
  ["SIGTERM", 143, ({ pid }) => process.kill(pid, "SIGTERM")],
  ["a crash", 1, ({ pid }) => process.kill(pid, "SIGUSR2")],
])("the terminal is restored after %s in mid-turn", async (_, code, leave) => {
  const box = await terminalSandbox([{ calls: [held()] }], { files: { "preload.cjs": PRELOAD }, rows: 40 });
  const terminal = await box.shell();
  // A plain sh, since an interactive bash would put the modes right by itself.
  terminal.type(
    `NODE_OPTIONS='-r ./preload.cjs' sh -c 'stty -g > before; $AGENT --yes go; c=$?; stty -g > after; echo "code $c"; read x'\r`,
  );
  await terminal.until("1 running");
  expect(terminal.emulator.modes.bracketedPasteMode).toBe(true);
  leave({ terminal, pid: Number(box.read("pid")) });
  await terminal.until(`code ${code}`);
  expect(box.read("after")).toBe(box.read("before"));
  expect(terminal.emulator.modes).toMatchObject({ bracketedPasteMode: false, wraparoundMode: true });
  expect([terminal.cursorShown, terminal.count("calls/reply")]).toEqual([true, 0]);
  expect(terminal.raw.lastIndexOf("\x1b[<u")).toBeGreaterThan(terminal.raw.lastIndexOf("\x1b[>1u"));
  if (code === 1) expect(terminal.screen).toContain("boom");
});

test("Ctrl-Z gives the terminal to the shell, and fg brings back the draft", async () => {
  const terminal = await (await terminalSandbox()).shell();
  terminal.type("$AGENT\r");
  await terminal.until(IDLE);
  terminal.type(`초안${ctrl("z")}`);
  await terminal.until(/Stopped[\s\S]*sh\$$/);
  expect([terminal.cursorShown, terminal.count("calls/reply")]).toEqual([true, 0]);
  terminal.type("fg\r");
  await terminal.until("> 초안");
  terminal.type("!");
  await terminal.until("> 초안!");
  expect([terminal.cursor.column, terminal.count("calls/reply"), terminal.count("Stopped")]).toEqual([7, 1, 1]);
});

test("Ctrl-Z during `run` removes the live rows, and fg draws them again", async () => {
  const box = await terminalSandbox([{ calls: [held()] }]);
  const terminal = await box.shell();
  terminal.type("$AGENT run --yes go\r");
  await terminal.until("1 running");
  terminal.type(ctrl("z"));
  await terminal.until(/Stopped[\s\S]*sh\$$/);
  expect([terminal.cursorShown, terminal.count("1 running")]).toEqual([true, 0]);
  terminal.type("fg\r");
  await terminal.until("1 running");
  box.write({ go: "" });
  await terminal.until(/done\nsh\$$/);
});
