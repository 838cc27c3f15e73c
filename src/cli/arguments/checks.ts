import { type Command } from "commander";
import { UsageError } from "../../contract/errors.ts";
import { addModelOptions, type Flags } from "./options.ts";
import { cwdOption, type ReportFlags, reportOption } from "./values.ts";

export interface CheckFlags extends Flags, ReportFlags {
  readonly fix?: boolean;
}

export function addCheckCommands(program: Command): void {
  const check = program
    .command("check")
    .description("see whether the model calls tools in parallel, or find the faults in a saved history")
    .argument("[file]", "a messages array or request body, as JSON or JSON Lines; - for stdin")
    .option("--fix", "print the file's history, repaired");
  withSharedOptions(check).action(async (file: string | undefined, flags: CheckFlags) => {
    if (file !== undefined) return (await import("../commands/check-file.ts")).checkFile(file, flags);
    if (flags.fix) throw new UsageError("--fix needs a file, or - for stdin.");
    return (await import("../commands/check.ts")).checkLive(flags);
  });
}

function withSharedOptions(command: Command): Command {
  command.addOption(reportOption()).addOption(cwdOption()).option("--no-project", "ignore AGENTS.md and the project's config");
  return addModelOptions(command);
}
