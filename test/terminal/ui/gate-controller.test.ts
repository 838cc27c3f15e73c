import { expect, test } from "vitest";
import { emulatedDisplay } from "../../support/display.ts";

const question = (id) => ({
  call: { id, name: "shell", input: {}, summary: id },
  preview: { kind: "text", text: id },
  rules: [`shell(${id})`],
  isEdit: true,
});

function open() {
  const screen = emulatedDisplay();
  const approved = [];
  const passedOn = [];
  return {
    ...screen,
    /** The text of the keys that would have gone to the prompt. */
    draft: () => passedOn.map(({ text }) => text).join(""),
    approved,
    /** Opens a gate, and returns the function that withdraws it. */
    ask(...ids) {
      const controller = new AbortController();
      void screen.gates.ask(ids.map(question), controller.signal).then((answers) => {
        approved.push(...answers.filter(({ choice }) => choice !== "deny").map(({ id }) => id));
      });
      return () => controller.abort();
    },
    /** Presses a key after each of the delays. */
    async press(text, ...delays) {
      for (const delay of delays) {
        await screen.wait(delay);
        passedOn.push(...screen.gates.offer([text === "enter" ? { name: text } : { name: "text", text }]));
        screen.display.draw();
      }
      await screen.wait(0);
    },
  };
}

const repeats = (gap) => Array(10).fill(gap);

test.each([
  ["pressed twice", "y", [120]],
  ["pressed twice, slowly", "ㅛ", [700]],
  ["held", "y", [660, ...repeats(40)]],
  ["held on a keyboard that is slow to repeat", "a", [2000, ...repeats(120)]],
])("a key that is %s approves only the first gate, and types nothing", async (_, key, delays) => {
  const { ask, press, approved, text, draft, wait } = open();
  ask("first");
  await press(key, 0);
  if (key === "a") await wait(500);
  ask("second");
  await press(key, ...delays);
  expect(await text()).toMatch(/second[\s\S]*y approve/);
  expect([approved, draft()]).toEqual([["first"], ""]);
  await press("y", 0);
  await text();
  expect(approved).toEqual(["first", "second"]);
});

test.each([
  ["a word that begins with it at once", 200, 100, "ye"],
  ["a word that begins with it later", 1000, 1000, "ye"],
  ["a doubled key, and other text later", 120, 1000, "e"],
])("after an answer, the draft gets only what was meant for it: %s", async (_, first, second, expected) => {
  const { ask, press, draft } = open();
  ask("first");
  await press("y", 0, first);
  await press("e", second);
  expect(draft()).toBe(expected);
});

test("a key pressed just as a question is withdrawn does not approve the one that takes its place", async () => {
  const { ask, press, approved, text, wait } = open();
  const withdraw = ask("first");
  await wait(10_000);
  withdraw();
  ask("second");
  expect(await text(50)).toContain("New question");
  await press("y", 600);
  await text();
  expect(approved).toEqual([]);
});

test("a key typed ahead between two gates approves nothing", async () => {
  const { ask, press, approved, text } = open();
  await press("y", 0);
  ask("first");
  await press("y", 300);
  await text();
  expect(approved).toEqual([]);
});

test("an approval that is still being checked for a repeat goes away with its question", async () => {
  const { ask, press, approved, text, gates } = open();
  ask("first")();
  const withdraw = ask("second");
  await press("y", 1000);
  withdraw();
  ask("third");
  expect(gates.offer([{ name: "text", text: "x" }])).toEqual([{ name: "text", text: "x" }]);
  await text();
  expect(approved).toEqual([]);
});

test("the wait for a gate that replaces another during a resize starts when it is drawn", async () => {
  const { ask, press, approved, text, output, wait } = open();
  const withdraw = ask("first");
  output.emit("resize");
  withdraw();
  ask("second");
  for (let step = 0; step < 5; step++) await wait(300).then(() => output.emit("resize"));
  await press("y", 450);
  await text();
  expect(approved).toEqual([]);
});

test("call by call, a held key approves one call", async () => {
  const { ask, press, text } = open();
  ask("a", "b", "c");
  await press("s", 0);
  await press("y", 100, 500, ...repeats(40));
  expect(await text()).toContain("Approve call 2 of 3?");
});

test("Enter right after y does not take the approval back", async () => {
  const { ask, press, approved, text } = open();
  ask("first")();
  ask("second");
  await press("y", 1000);
  await press("enter", 80);
  await text();
  expect(approved).toEqual(["second"]);
});

test("the bell rings once for a gate that waits ten seconds after the last key, and not for one that is answered", async () => {
  const { ask, press, emulator, wait, display } = open();
  let rings = 0;
  emulator.onBell(() => rings++);
  ask("first");
  await press("y", 1000);
  await wait(20_000);
  display.bell.keyPressed();
  ask("second");
  await wait(9000);
  expect(rings).toBe(0);
  await wait(60_000);
  expect(rings).toBe(1);
});

test("text that arrives with the Enter that ends a reason does not answer the next call", async () => {
  const { ask, press, approved, text, gates, display } = open();
  ask("a", "b");
  await press("s", 0);
  await press("r", 100);
  const yes = { name: "text", text: "y" };
  expect(gates.offer([{ name: "text", text: "not now" }, { name: "enter" }, yes])).toEqual([yes]);
  display.draw();
  expect(await text()).toContain("Approve call 2 of 2?");
  expect(approved).toEqual([]);
});

test.each(["enter", "escape"])("typing that goes on after %s has ended a reason answers nothing", async (name) => {
  const { ask, press, approved, text, gates, draft } = open();
  ask("a", "b");
  await press("s", 0);
  await press("r", 100);
  await press("not now", 1000);
  gates.offer([{ name }]);
  await press("w", 80);
  expect(await text()).toContain(`Approve call ${name === "enter" ? 2 : 1} of 2?`);
  expect([approved, draft()]).toEqual([[], "w"]);
});

test.each(["wait", "are", "edit", "ㅈㅁ"])(
  "typing %s at an open gate grants nothing, and goes to the draft",
  async (word) => {
    const { ask, press, approved, wait, draft } = open();
    ask("first");
    await wait(5000);
    for (const letter of word) await press(letter, 300);
    await wait(5000);
    expect([approved, draft()]).toEqual([[], word]);
  },
);

test.each(["e", "a", "w"])("%s by itself answers once no other key has followed", async (key) => {
  const { ask, press, approved, wait, draft } = open();
  ask("first");
  await press(key, 1000);
  await wait(500);
  expect([approved, draft()]).toEqual([["first"], ""]);
});
