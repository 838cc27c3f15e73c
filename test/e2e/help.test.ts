import { expect, test } from "vitest";
import { program } from "../../src/cli/arguments.ts";
import { sandbox } from "../support/sandbox.ts";

test("every argument and option has a description, which names each of its choices and its default", () => {
  const commands = program.commands.flatMap((command) => [command, ...command.commands]);
  const items = commands.flatMap((command) => [...command.registeredArguments, ...command.options]);
  expect(items.length).toBeGreaterThan(100);
  for (const item of items) {
    expect(item.description, item.name()).not.toBe("");
    for (const word of [item.argChoices ?? [], item.defaultValue ?? []].flat())
      expect(item.description, item.name()).toContain(String(word));
  }
});

test("a command's help ends with examples, and does not repeat the choices", async () => {
  const { code, stdout } = await (await sandbox([])).run(["help", "run"]);
  expect(code).toBe(0);
  expect(stdout).toMatch(/\nExamples:\n( {2}parallel-agent run .*\n)+$/);
  expect(stdout).not.toContain("(choices:");
});
