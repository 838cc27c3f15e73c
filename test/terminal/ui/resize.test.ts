import { expect, test } from "vitest";
import { emulatedDisplay } from "../../support/display.ts";

const EARLIER = Array.from({ length: 30 }, (_, index) => `earlier${index}`);
const QUESTION = {
  call: { id: "a", name: "shell", input: {}, summary: "echo" },
  preview: { kind: "text", text: `echo ${"long ".repeat(60)}` },
  rules: [],
};

/** A display below 30 earlier lines. */
async function open() {
  const { emulator, output, display, gates, wait, text } = emulatedDisplay({ columns: 120 });
  for (const text of EARLIER) display.print({ kind: "info", text });
  await wait(100);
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
        await wait(50);
      }
    },
    text,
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
