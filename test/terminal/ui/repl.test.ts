import { expect, test } from "vitest";
import { Repl } from "../../../src/terminal/ui/repl.ts";
import { emulatedDisplay } from "../../support/display.ts";

test("typing in a picker's filter does not answer a gate that the picker hides", async () => {
  const { display, wait } = emulatedDisplay();
  const agent = { status: () => ({}), promptCommands: () => [], isPromptCommand: () => false };
  const commands = [{ name: "choose", run: (_, { pick }) => pick("Choose", ["yes", "no"]) }];
  const repl = new Repl(agent, display, undefined, { commands });
  repl.press([{ name: "text", text: "/choose" }, { name: "enter" }]);
  const call = { id: "a", name: "shell", input: {}, summary: "a" };
  void repl.gates.ask([{ call, preview: { kind: "text", text: "a" }, rules: [] }], new AbortController().signal);
  await wait(5000);
  repl.press([{ name: "text", text: "y" }]);
  await wait(1000);
  expect(repl.gates.isOpen).toBe(true);
});
