import { type Command, Option } from "commander";
import { EFFORTS, PROVIDERS } from "../../contract/model.ts";
import { SANDBOX_MODES } from "../../contract/sandbox.ts";
import { DEFAULT_MODEL } from "../../model/models.ts";
import { commaList, cwdOption, dollars, repeated, wholeNumber } from "./values.ts";

export function addModelOptions(command: Command): Command {
  return command
    .optionsGroup("Model:")
    .option("--model <id>", `the model (default: ANTHROPIC_MODEL, else ${DEFAULT_MODEL})`)
    .option(
      "--max-tokens <n>",
      "the most tokens in one reply, thinking included (default: 64000; 16000 for an unknown model)",
      wholeNumber,
    )
    .addOption(new Option("--effort <level>", "how hard the model thinks").choices(EFFORTS))
    .addOption(new Option("--provider <name>", "whose servers run the model (default: anthropic)").choices(PROVIDERS))
    .option("--base-url <url>", "the API's address (default: ANTHROPIC_BASE_URL)")
    .option("--disable-parallel", "one call per reply, and one call at a time");
}

export function addConsentOptions(command: Command): Command {
  return command
    .optionsGroup("Approval:")
    .option("-y, --yes", "approve every call")
    .option("--read-only", "run only calls that are known to change nothing")
    .option("--allow <rule>", "approve calls that match, such as 'shell(npm test*)'; repeatable", repeated)
    .option("--deny <rule>", "refuse calls that match, even with --yes; repeatable", repeated)
    .addOption(
      new Option("--sandbox <mode>", "how commands that only read are confined (default: auto)").choices(SANDBOX_MODES),
    )
    .option("--no-project", "ignore the project's AGENTS.md, CLAUDE.md, config and .mcp.json")
    .addOption(cwdOption());
}

export function addLoopOptions(command: Command): Command {
  return command
    .optionsGroup("Tools and limits:")
    .addOption(
      new Option("--strategy <name>", "how a batch is ordered (default: auto)").choices([
        "auto",
        "sequential",
        "parallel",
      ]),
    )
    .option("--concurrency <n>", "the most calls in flight (default: 32)", wholeNumber)
    .option("--tool-choice <choice>", "auto, any, none or a tool's name; forces the first request only")
    .option("--tools <a,b>", "offer only these tools", commaList)
    .option("--batch-tool", "offer batch_tool")
    .option("--web", "offer web search and web fetch")
    .option("--system <text>", "add to the system prompt")
    .option("--schema <file>", "answer with JSON that satisfies this JSON Schema")
    .option("--max-turns <n>", "stop after this many replies to one prompt", wholeNumber)
    .option("--max-cost <usd>", "stop once this much has been spent", dollars);
}
