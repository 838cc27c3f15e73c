import type { Command } from "commander";
import type { SandboxFlags, ToolsFlags, TrustFlags } from "../support/flags.ts";
import { examples } from "./help.ts";
import { addConsentOptions } from "./options.ts";
import { commaList, cwdOption, repeated, reportOption, wholeNumber } from "./values.ts";

export function addToolCommands(program: Command): void {
  const tools = program
    .command("tools")
    .description("inspect, check and try tools without a model")
    .addHelpText("after", examples("tools list", 'tools call get_time \'{"timezone": "Asia/Seoul"}\''));
  const choosing = (command: Command): Command =>
    command
      .addOption(reportOption())
      .option("--tools <a,b>", "only these tools; * stands for any text", commaList)
      .option("--batch-tool", "include batch_tool, which wraps several calls in one");

  addConsentOptions(choosing(tools.command("list", { isDefault: true })))
    .description("list each tool: where it comes from, what it reads and writes, and whether it asks for approval")
    .action(async (flags: ToolsFlags) => (await import("../commands/tools-list.ts")).list(flags));

  const call = tools
    .command("call")
    .description("call one tool yourself; the call is validated and approved just as the model's would be")
    .addHelpText(
      "after",
      examples('tools call read_file \'{"path": "README.md"}\'', "tools call --yes write_file - < input.json"),
    )
    .argument("<name>", "the tool's name, as `parallel-agent tools list` shows it")
    .argument("[json]", "the tool's input as a JSON object, or - for stdin (default: {})", "{}")
    .addOption(reportOption())
    .option("--concurrency <n>", "how many tool calls may run at once (default: 32)", wholeNumber)
    .option("-q, --quiet", "show no live status on stderr");
  addConsentOptions(call).action(async (name: string, json: string, flags: ToolsFlags) =>
    (await import("../commands/tools-call.ts")).call(name, json, flags),
  );

  choosing(tools.command("lint"))
    .description("find tool names, descriptions and schemas that would mislead a model, or that the API would refuse")
    .argument("[file]", "a JSON file of tool definitions, or - for stdin (default: the tools of this workspace)")
    .option("--no-project", "ignore the project's config")
    .addOption(cwdOption())
    .action(async (file: string | undefined, flags: ToolsFlags) =>
      (await import("../commands/tools-lint.ts")).lint(file, flags),
    );

  program
    .command("sandbox")
    .description("say whether the sandbox works here and which files it can see, or run a command in it")
    .addHelpText("after", examples("sandbox", "sandbox -- npm test"))
    .argument("[command...]", "the command to run, after --: a program with its arguments, or one quoted line for bash")
    .passThroughOptions()
    .option("--deny <rule>", "hide the files that match a rule, such as 'read_file(data/**)'; repeatable", repeated)
    .option("--no-project", "ignore the project's config")
    .addOption(reportOption())
    .addOption(cwdOption())
    .action(async (words: string[], flags: SandboxFlags) =>
      (await import("../commands/sandbox.ts")).sandbox(words, flags),
    );

  program
    .command("trust")
    .description("review this project's config, and allow the agent to use it and the scripts that it names")
    .addHelpText("after", examples("trust --show", "trust"))
    .option("--show", "show the config and whether it is trusted, and change nothing")
    .option("--revoke", "stop trusting this project")
    .addOption(reportOption())
    .addOption(cwdOption())
    .action(async (flags: TrustFlags) => (await import("../commands/trust.ts")).trust(flags));
}
