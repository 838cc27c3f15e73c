import { type Command, type HelpConfiguration, InvalidArgumentError, Option } from "commander";
import { SANDBOX_MODES, STRATEGIES } from "../../contract/footprint.ts";
import { EFFORTS, PROVIDERS } from "../../contract/model.ts";
import { DEFAULT_MODEL } from "../../model/models.ts";

const SANDBOX_HELP = `how to run the shell commands that only read, such as tests:
auto: in a sandbox, in parallel, without asking (the default; like off where there is no sandbox)
off: ask first, and run them one at a time
trust: ask first, and run them in parallel with no sandbox; for a container that is already isolated`;

const STRATEGY_HELP = `how to run the tool calls of one reply:
auto: in parallel, but a call waits for earlier calls that it conflicts with (the default)
sequential: one at a time; a failure skips the rest
parallel: all at once, even if they conflict`;

export function addModelOptions(command: Command): Command {
  return command
    .optionsGroup("Model:")
    .option("--model <id>", `the model (default: ANTHROPIC_MODEL, else ${DEFAULT_MODEL})`)
    .option(
      "--max-tokens <n>",
      "the most tokens in one reply, thinking included (default: 64000; 16000 for an unknown model)",
      wholeNumber,
    )
    .addOption(new Option("--effort <level>", `how hard the model thinks: ${EFFORTS.join(", ")}`).choices(EFFORTS))
    .option("--fast", "write replies up to 2.5 times as fast, at twice the price; only some models can")
    .addOption(
      new Option(
        "--provider <name>",
        `whose servers run the model: ${PROVIDERS.join(", ")} (default: anthropic)`,
      ).choices(PROVIDERS),
    )
    .option(
      "--base-url <url>",
      "the address of the API or of a gateway (default: ANTHROPIC_BASE_URL, else the provider's own)",
    )
    .option("--disable-parallel", "allow one tool call in each reply, and run one call at a time");
}

export function addConsentOptions(command: Command): Command {
  return command
    .optionsGroup("Approval:")
    .option("-y, --yes", "approve every tool call without asking")
    .option("--accept-edits", "approve edits, and commands that change only the workspace; undo reverts them")
    .option("--read-only", "run only calls that are known to change nothing")
    .option("--allow <rule>", "approve the calls that match a rule, such as 'shell(npm test*)'; repeatable", repeated)
    .option("--deny <rule>", "refuse the calls that match a rule, even with --yes; repeatable", repeated)
    .addOption(new Option("--sandbox <mode>", SANDBOX_HELP).choices(SANDBOX_MODES))
    .option("--no-project", "ignore the project's AGENTS.md, CLAUDE.md, skills, commands, hooks, config and .mcp.json")
    .addOption(cwdOption());
}

export function addLoopOptions(command: Command): Command {
  return command
    .optionsGroup("Tools and limits:")
    .addOption(new Option("--strategy <name>", STRATEGY_HELP).choices(STRATEGIES))
    .option("--concurrency <n>", "how many tool calls may run at once (default: 32)", wholeNumber)
    .option(
      "--tool-choice <choice>",
      "auto lets the model decide (the default); none forbids tools; any, or a tool's name, forces a call in the first reply",
    )
    .option("--tools <a,b>", "give the model only these tools; * stands for any text", commaList)
    .option(
      "--batch-tool",
      "give the model batch_tool, which wraps several calls in one; for a model that makes only one call in a reply",
    )
    .option("--web", "let the model search the web and fetch pages")
    .option("--system <text>", "add this text to the system prompt")
    .option("--schema <file>", "answer with JSON that satisfies this JSON Schema")
    .option("--max-turns <n>", "stop after this many replies to one prompt", wholeNumber)
    .option("--max-cost <usd>", "stop once this many US dollars have been spent", dollars);
}

export function wholeNumber(text: string): number {
  if (/^[1-9]\d{0,8}$/.test(text)) return Number(text);
  throw new InvalidArgumentError("Expected a whole number above 0.");
}

export function dollars(text: string): number {
  const amount = Number(text.replace(/^\$/, ""));
  if (amount > 0 && Number.isFinite(amount)) return amount;
  throw new InvalidArgumentError("Expected an amount of US dollars above 0, such as 0.50.");
}

export const repeated = (text: string, earlier: readonly string[] = []): string[] => [...earlier, text];

export function commaList(text: string, earlier: readonly string[] = []): string[] {
  return [...earlier, ...text.split(",").flatMap((name) => name.trim() || [])];
}

/** The options of every command that reports. */
export const reportOption = (): Option =>
  new Option("--output <format>", "text (the default), or json for a program to read")
    .choices(["text", "json"])
    .default("text");
export const cwdOption = (): Option =>
  new Option("--cwd <dir>", "the folder to work in, called the workspace (default: the current folder)");

/** Each description names its own choices and default in plain words, so commander must not append them again. */
export const PLAIN_HELP: HelpConfiguration = {
  optionDescription: ({ description }) => description,
  argumentDescription: ({ description }) => description,
};

/** The text that ends a command's help. Each line is what follows `parallel-agent`. */
export const examples = (...lines: string[]): string =>
  `\nExamples:\n${lines.map((line) => `  parallel-agent ${line}`).join("\n")}`;
