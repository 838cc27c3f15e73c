import { Writable } from "node:stream";
import xterm from "@xterm/headless";
import { beforeEach, expect, onTestFinished, test, vi } from "vitest";
import { Display } from "../../../src/terminal/ui/display.ts";
import { GateController } from "../../../src/terminal/ui/gate-controller.ts";
import { LiveArea } from "../../../src/terminal/ui/live-area.tsx";

const EARLIER = Array.from({ length: 30 }, (_, index) => `earlier${index}`);
const QUESTION = {
  call: { id: "a", name: "shell", input: {}, summary: "echo" },
  preview: { kind: "text", text: `echo ${"long ".repeat(60)}` },
  rules: [],
};

beforeEach(() => {
  vi.stubEnv("TERM", "screen");
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance"] });
  return () => {
    vi.useRealTimers();
    vi.unstubAllEnvs();
  };
});

/** A display that draws into an emulated terminal, below 30 earlier lines. */
async function open() {
  const emulator = new xterm.Terminal({ cols: 120, rows: 24, allowProposedApi: true });
  const write = (chunk, _encoding, done) => {
    emulator.write(chunk);
    done();
  };
  const output = Object.assign(new Writable({ write }), { columns: 120, rows: 24 });
  const display = new Display({
    output,
    showsText: true,
    live: (size) => <LiveArea size={size} activity={(room) => display.activity(room, {})} card={gates.card} />,
    isAnimated: () => true,
  });
  const gates = new GateController(display, () => "/");
  onTestFinished(() => display.close());
  for (const text of EARLIER) display.print({ kind: "info", text });
  await vi.advanceTimersByTimeAsync(100);
  return {
    display,
    gates,
    /** The program learns of each width a step late, as it does in tmux or over ssh. */
    async drag(onStep = () => {}) {
      for (let step = 1; step <= 25; step++) {
        output.columns = emulator.cols;
        output.emit("resize");
        emulator.resize(Math.min(120, 60 + 5 * Math.abs(12 - step)), 24);
        onStep();
        await vi.advanceTimersByTimeAsync(50);
      }
    },
    async text() {
      await vi.advanceTimersByTimeAsync(1000);
      const buffer = emulator.buffer.active;
      return Array.from({ length: buffer.length }, (_, row) => buffer.getLine(row).translateToString()).join("\n");
    },
  };
}

test("dragging the window while words stream leaves one copy of each line", async () => {
  const { display, drag, text } = await open();
  display.listen({ type: "text", text: `opening ${"word ".repeat(80)}` }, 0);
  await text();
  await drag(() => display.listen({ type: "text", text: "more " }, 0));
  expect((await text()).match(/earlier\d+|opening/g)).toEqual([...EARLIER, "opening"]);
});

test("dragging the window with the gate open leaves one copy of each line, and loses none printed meanwhile", async () => {
  const { display, gates, drag, text } = await open();
  void gates.ask([QUESTION], new AbortController().signal);
  await text();
  await drag(() => display.print({ kind: "info", text: "meanwhile" }));
  const expected = [...EARLIER, ...Array(25).fill("meanwhile"), "Approve"];
  expect((await text()).match(/earlier\d+|meanwhile|Approve/g)).toEqual(expected);
});

test("a gate that opens during a drag takes no answer until it is on the screen", async () => {
  const { gates, drag, text } = await open();
  const yes = [{ name: "text", text: "y" }];
  await drag();
  const answers = gates.ask([QUESTION], new AbortController().signal);
  expect(gates.offer(yes)).toEqual(yes);
  expect(await text()).toContain("y approve");
  gates.offer(yes);
  expect(await answers).toEqual([{ id: "a", choice: "approve" }]);
});
