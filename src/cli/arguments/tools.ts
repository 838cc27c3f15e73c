import { type Command, InvalidArgumentError } from "commander";
import { UsageError } from "../../contract/errors.ts";
import type { McpFlags } from "../commands/mcp.ts";
import type { CheckFlags, EvalFlags, SandboxFlags, ToolsFlags, TrustFlags } from "../support/flags.ts";
import {
  addConsentOptions,
  addModelOptions,
  commaList,
  cwdOption,
  dollars,
  examples,
  repeated,
  reportOption,
  wholeNumber,
} from "./options.ts";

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
    .action(async (flags: ToolsFlags) => (await import("../commands/tools.ts")).list(flags));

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
    (await import("../commands/tools.ts")).call(name, json, flags),
  );

  choosing(tools.command("lint"))
    .description("find tool names, descriptions and schemas that would mislead a model, or that the API would refuse")
    .argument("[file]", "a JSON file of tool definitions, or - for stdin (default: the tools of this workspace)")
    .option("--no-project", "ignore the project's config")
    .addOption(cwdOption())
    .action(async (file: string | undefined, flags: ToolsFlags) =>
      (await import("../commands/tools.ts")).lint(file, flags),
    );

  program
    .command("sandbox")
    .description("say whether the sandbox works here and which files it can see, or run a command in it")
    .addHelpText("after", examples("sandbox", "sandbox -- npm test", "sandbox --compare -- npm test"))
    .argument("[command...]", "the command to run, after --: a program with its arguments, or one quoted line for bash")
    .passThroughOptions()
    .option("--compare", "run the command in the sandbox, then outside with your rights, and explain a difference")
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

const NAME_HELP = "the server's name in the config, as `parallel-agent mcp list` shows it";

export function addMcpCommands(program: Command): void {
  const mcp = program
    .command("mcp")
    .description("list the MCP servers, and sign in to those that ask for it")
    .addHelpText("after", examples("mcp list", "mcp login tracker"));
  const add = (name: string, description: string): Command =>
    mcp
      .command(name, { isDefault: name === "list" })
      .description(description)
      .option("--no-project", "ignore the project's servers")
      .addOption(reportOption())
      .addOption(cwdOption());
  const commands = () => import("../commands/mcp.ts");

  add("list", "start each server, and say whether it works").action(async (flags: McpFlags) =>
    (await commands()).list(flags),
  );
  add("login", "sign in to a server with your browser")
    .argument("<name>", NAME_HELP)
    .action(async (name: string, flags: McpFlags) => (await commands()).login(name, flags));
  add("logout", "sign out of a server, and delete its saved tokens")
    .argument("<name>", NAME_HELP)
    .action(async (name: string, flags: McpFlags) => (await commands()).logout(name, flags));
}

export function addCheckCommands(program: Command): void {
  const check = program
    .command("check")
    .description("test whether the model calls tools in parallel, or find the faults in a saved message history")
    .addHelpText("after", examples("check --base-url http://localhost:8080", "check history.json --fix > fixed.json"))
    .argument(
      "[file]",
      "a messages array or request body, as JSON or JSON Lines; - for stdin. Without a file, check sends test requests to the model",
    )
    .option("--fix", "print the file's history, repaired");
  withSharedOptions(check).action(async (file: string | undefined, flags: CheckFlags) => {
    if (file !== undefined) return (await import("../commands/check.ts")).checkFile(file, flags);
    if (flags.fix) throw new UsageError("--fix needs a file, or - for stdin.");
    return (await import("../commands/check.ts")).checkLive(flags);
  });

  const evaluate = program
    .command("eval")
    .description("score tool descriptions and prompts by the calls that the model makes with them; no tool is run")
    .addHelpText("after", examples("eval built-in --print > suite.yaml", "eval suite.yaml --max-cost 2 --min-score 90"))
    .argument(
      "<suite>",
      "a YAML file of test cases, or - for stdin. Two suites are included: built-in tests the built-in tools, and access tests whether the model gives each command the right access",
    )
    .option("--repeats <n>", "requests for each case and variant (default: the suite's, else 5)", wholeNumber)
    .option(
      "--variants <a,b>",
      "run only these variants, which are the wordings that the suite compares; baseline is the unchanged one",
      commaList,
    )
    .option("--tags <a,b>", "run only the cases that have one of these tags", commaList)
    .option("--jobs <n>", "how many requests to send at once (default: 4)", wholeNumber, 4)
    .option("--max-cost <usd>", "stop before the cost is likely to exceed this many US dollars", dollars)
    .option("--min-score <percent>", "exit with code 5 if a variant scores less than this (default: 100)", percent, 100)
    .option("--dry-run", "check the suite and count its requests, but send none")
    .option("--print", "print the suite, to start one of your own from it");
  withSharedOptions(evaluate).action(async (suite: string, flags: EvalFlags) =>
    (await import("../commands/eval.ts")).evaluate(suite, flags),
  );
}

function withSharedOptions(command: Command): Command {
  command.addOption(reportOption()).addOption(cwdOption()).option("--no-project", "ignore the project's config");
  return addModelOptions(command);
}

function percent(text: string): number {
  const value = /^\d+(\.\d+)?%?$/.test(text) ? Number.parseFloat(text) : Number.NaN;
  // 0.9 is more likely meant as 90, and would let nearly any score pass.
  if (value === 0 || (value > 1 && value <= 100)) return value;
  throw new InvalidArgumentError("Expected a percentage, such as 90.");
}
