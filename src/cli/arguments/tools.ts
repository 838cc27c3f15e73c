import type { Command } from "commander";
import type { SandboxFlags, ToolsFlags, TrustFlags } from "../support/flags.ts";
import { addConsentOptions } from "./options.ts";
import { commaList, cwdOption, repeated, reportOption, wholeNumber } from "./values.ts";

export function addToolCommands(program: Command): void {
  const tools = program.command("tools").description("inspect, check and try tools without a model");
  const choosing = (command: Command): Command =>
    command
      .addOption(reportOption())
      .option("--tools <a,b>", "only these tools; * stands for any text", commaList)
      .option("--batch-tool", "include batch_tool");

  addConsentOptions(choosing(tools.command("list", { isDefault: true })))
    .description("list each tool with its origin, footprint and consent")
    .action(async (flags: ToolsFlags) => (await import("../commands/tools-list.ts")).list(flags));

  const call = tools
    .command("call")
    .description("make one call, through the same validation and gate as a model's")
    .argument("<name>")
    .argument("[json]", "its input; - reads it from stdin", "{}")
    .addOption(reportOption())
    .option("--concurrency <n>", "the most calls in flight (default: 32)", wholeNumber)
    .option("-q, --quiet", "no live status on stderr");
  addConsentOptions(call).action(async (name: string, json: string, flags: ToolsFlags) =>
    (await import("../commands/tools-call.ts")).call(name, json, flags),
  );

  choosing(tools.command("lint"))
    .description("check names, descriptions and schemas for what misleads a model or the API refuses")
    .argument("[file]", "a JSON file of tool definitions, or - for stdin (default: the tools here)")
    .option("--no-project", "ignore the project's config")
    .addOption(cwdOption())
    .action(async (file: string | undefined, flags: ToolsFlags) =>
      (await import("../commands/tools-lint.ts")).lint(file, flags),
    );

  program
    .command("sandbox")
    .description("say whether the sandbox works here and what it shows, or run a command in it")
    .argument("[command...]", "after --: a program with its arguments, or one line for bash")
    .passThroughOptions()
    .option("--deny <rule>", "hide what this read_file rule denies; repeatable", repeated)
    .option("--no-project", "ignore the project's config")
    .addOption(reportOption())
    .addOption(cwdOption())
    .action(async (words: string[], flags: SandboxFlags) =>
      (await import("../commands/sandbox.ts")).sandbox(words, flags),
    );

  program
    .command("trust")
    .description("show this project's config and accept it, with the scripts that it names")
    .option("--show", "only show it, and whether it is trusted")
    .option("--revoke", "take the trust back")
    .addOption(reportOption())
    .addOption(cwdOption())
    .action(async (flags: TrustFlags) => (await import("../commands/trust.ts")).trust(flags));
}
