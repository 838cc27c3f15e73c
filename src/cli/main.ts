import { Command, CommanderError } from "commander";
import manifest from "../../package.json" with { type: "json" };
import { eraseCredentialsFromProc } from "../../tools/process/own-credentials.ts";
import { addAgentCommands, addBulkCommands } from "./arguments/agent.ts";
import { examples, PLAIN_HELP } from "./arguments/options.ts";
import { addSessionCommands } from "./arguments/sessions.ts";
import { addCheckCommands, addMcpCommands, addToolCommands } from "./arguments/tools.ts";
import { EXIT, exit, fail, guardProcess } from "./support/exit.ts";

async function main(): Promise<void> {
  guardProcess();
  eraseCredentialsFromProc();
  const program = new Command("parallel-agent")
    .description("An agent that runs tool calls as fast as Promise.all and as safely as a for loop.")
    .version(manifest.version, undefined, "show the version")
    .helpOption(undefined, "show this help")
    .helpCommand("help [command]", "show a command's options, with examples")
    .configureHelp(PLAIN_HELP)
    .addHelpText("after", examples("demo", '"Why do the tests fail?"', "help run"))
    .enablePositionalOptions()
    .exitOverride();
  for (const add of [
    addAgentCommands,
    addBulkCommands,
    addCheckCommands,
    addSessionCommands,
    addToolCommands,
    addMcpCommands,
  ])
    add(program);
  try {
    await program.parseAsync();
  } catch (error) {
    if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? EXIT.ok : EXIT.usage;
    else fail(error);
  }
  await exit();
}

void main();
