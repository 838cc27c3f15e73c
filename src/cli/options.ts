import { Command, InvalidArgumentError, Option } from "commander";
import { SANDBOX_MODES, STRATEGIES } from "../contract/footprint.ts";
import { EFFORTS, PROVIDERS } from "../contract/model.ts";
import type { Shard } from "../features/map/plan.ts";
import { DEFAULT_MODEL } from "../model/models.ts";

const SANDBOX_HELP = `how to run the shell commands that only read, such as tests:
auto: in a sandbox, in parallel, without asking (the default; like off where there is no sandbox)
off: ask first, and run them one at a time
trust: ask first, and run them in parallel with no sandbox; for a container that is already isolated`;

const STRATEGY_HELP = `how to run the tool calls of one reply:
auto: in parallel, but a call waits for earlier calls that it conflicts with (the default)
sequential: one at a time; a failure skips the rest
parallel: all at once, even if they conflict`;

export const CONCURRENCY_HELP = "how many tool calls may run at once (default: 32)";

/** Commander's command, with a method for each thing that several of ours declare. */
export class CliCommand extends Command {
  override createCommand(name?: string): CliCommand {
    return new CliCommand(name);
  }

  /** Adds a subcommand, and returns it. `chat` and `list` also run if the user names none. */
  add(name: string, description: string): CliCommand {
    return this.command(name, { isDefault: name === "chat" || name === "list" }).description(description);
  }

  /** Sets the action, which is loaded only if the command runs. It gets the arguments, and then the flags. */
  runs<Args extends unknown[]>(load: () => Promise<(...args: Args) => void | Promise<void>>): this {
    return this.action(async (...args: Args) => (await load())(...args));
  }

  /** Ends the help with these lines, each of which is what follows `parallel-agent`. */
  examples(...lines: string[]): this {
    return this.addHelpText("after", `\nExamples:\n${lines.map((line) => `  parallel-agent ${line}`).join("\n")}`);
  }

  choice(flags: string, description: string, choices: readonly string[]): this {
    return this.addOption(new Option(flags, description).choices(choices));
  }

  /** Refuses the option that was added last together with any of these. */
  conflicts(...names: string[]): this {
    this.options.at(-1)?.conflicts(names);
    return this;
  }

  outputOption(): this {
    return this.choice("--output <format>", "text (the default), or json for a program to read", ["text", "json"]);
  }

  cwdOption(): this {
    return this.option("--cwd <dir>", "the folder to work in, called the workspace (default: the current folder)");
  }

  /** The options of a command that reports on a workspace. */
  reportOptions(): this {
    return this.outputOption().cwdOption();
  }

  modelOptions(): this {
    return this.optionsGroup("Model:")
      .option("--model <id>", `the model (default: ANTHROPIC_MODEL, else ${DEFAULT_MODEL})`)
      .option(
        "--max-tokens <n>",
        "the most tokens in one reply, thinking included (default: 64000; 16000 for an unknown model)",
        wholeNumber,
      )
      .choice("--effort <level>", `how hard the model thinks: ${EFFORTS.join(", ")}`, EFFORTS)
      .option("--fast", "write replies up to 2.5 times as fast, at twice the price; only some models can")
      .choice(
        "--provider <name>",
        `whose servers run the model: ${PROVIDERS.join(", ")} (default: anthropic)`,
        PROVIDERS,
      )
      .option(
        "--base-url <url>",
        "the address of the API or of a gateway (default: ANTHROPIC_BASE_URL, else the provider's own)",
      )
      .option("--disable-parallel", "allow one tool call in each reply, and run one call at a time");
  }

  consentOptions(): this {
    return this.optionsGroup("Approval:")
      .option("-y, --yes", "approve every tool call without asking")
      .option("--accept-edits", "approve edits, and commands that change only the workspace; undo reverts them")
      .option("--read-only", "run only calls that are known to change nothing")
      .option("--allow <rule>", "approve the calls that match a rule, such as 'shell(npm test*)'; repeatable", repeated)
      .option("--deny <rule>", "refuse the calls that match a rule, even with --yes; repeatable", repeated)
      .choice("--sandbox <mode>", SANDBOX_HELP, SANDBOX_MODES)
      .option(
        "--no-project",
        "ignore the project's AGENTS.md, CLAUDE.md, skills, commands, hooks, config and .mcp.json",
      )
      .cwdOption();
  }

  loopOptions(): this {
    return this.optionsGroup("Tools and limits:")
      .choice("--strategy <name>", STRATEGY_HELP, STRATEGIES)
      .option("--concurrency <n>", CONCURRENCY_HELP, wholeNumber)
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

export function shard(text: string): Shard {
  const [index = 0, count = 0] = /^(\d{1,9})\/(\d{1,9})$/.exec(text)?.slice(1).map(Number) ?? [];
  if (index >= 1 && index <= count) return { index, count };
  throw new InvalidArgumentError("Expected I/N with I from 1 to N, such as 2/8. Add 1 to an index that starts at 0.");
}

export function percent(text: string): number {
  const value = /^\d+(\.\d+)?%?$/.test(text) ? Number.parseFloat(text) : Number.NaN;
  // 0.9 is more likely meant as 90, and would let nearly any score pass.
  if (value === 0 || (value > 1 && value <= 100)) return value;
  throw new InvalidArgumentError("Expected a percentage, such as 90.");
}
