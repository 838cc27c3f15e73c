import { Command } from "commander";
import { expect, test } from "vitest";
import { addAgentCommands, addBulkCommands } from "../../src/cli/arguments/agent.ts";
import { addSessionCommands } from "../../src/cli/arguments/sessions.ts";
import { addCheckCommands, addMcpCommands, addToolCommands } from "../../src/cli/arguments/tools.ts";
import { sandbox } from "../support/sandbox.ts";

test("every argument and option has a description, which names each of its choices and its default", () => {
  const program = new Command().enablePositionalOptions();
  const adders = [
    addAgentCommands,
    addBulkCommands,
    addCheckCommands,
    addMcpCommands,
    addSessionCommands,
    addToolCommands,
  ];
  for (const add of adders) add(program);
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
