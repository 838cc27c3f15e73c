import { CommanderError } from "commander";
import { eraseCredentialsFromProc } from "../../tools/process/own-credentials.ts";
import { program } from "./arguments.ts";
import { EXIT, exit, fail, guardProcess } from "./support/exit.ts";

async function main(): Promise<void> {
  guardProcess();
  eraseCredentialsFromProc();
  try {
    await program.parseAsync();
  } catch (error) {
    if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? EXIT.ok : EXIT.usage;
    else fail(error);
  }
  await exit();
}

void main();
