import { type Command, Option } from "commander";
import { UsageError } from "../../contract/errors.ts";
import type { AgentFlags } from "../support/flags.ts";
import { addConsentOptions, addLoopOptions, addModelOptions } from "./options.ts";

export function addAgentCommands(program: Command): void {
  withAgentOptions(program.command("chat", { isDefault: true }))
    .description("talk with the agent in a REPL (the default; without a terminal, the same as run)")
    .allowExcessArguments()
    .action(async (prompt: string | undefined, flags: AgentFlags, { args }: Command) => {
      await refuseCommandAsPrompt(program, prompt);
      if (args.length > 1) throw new UsageError("The prompt is one argument. Put it in quotes.");
      if (process.stdin.isTTY && process.stdout.isTTY) await (await import("../commands/chat.ts")).chat(prompt, flags);
      else await (await import("../commands/run.ts")).run(prompt, flags);
    });

  withAgentOptions(program.command("run"))
    .description("answer one prompt: the answer goes to stdout and live status to stderr")
    .action(async (prompt: string | undefined, flags: AgentFlags) =>
      (await import("../commands/run.ts")).run(prompt, flags),
    );

  program
    .command("demo")
    .description("watch a scripted model fix a bug in a temporary project; needs no key and no network")
    .action(async () => (await import("../commands/demo.ts")).demo());
}

/** Sent as a prompt, `sesions` or `-y undo` would cost a request. After an explicit `chat`, any word is a prompt. */
async function refuseCommandAsPrompt(program: Command, word: string | undefined): Promise<void> {
  if (!word || process.argv[2] === "chat") return;
  const all = program.commands.map((command) => command.name());
  if (all.includes(word)) throw new UsageError(`Options go after the command: parallel-agent ${word} [options].`);
  if (word !== process.argv[2] || !/^[a-z]{4,}$/.test(word)) return;
  const names = all.filter((name) => Math.abs(name.length - word.length) <= 1);
  const hint = (await import("../../config/near-miss.ts")).didYouMean(word, names);
  if (hint)
    throw new UsageError(`There is no command ${word}.${hint} To send it as a prompt: parallel-agent chat ${word}`);
}

function withAgentOptions(command: Command): Command {
  command.argument("[prompt]", "what to do, in quotes; piped stdin is then data, and otherwise the prompt");
  return addLoopOptions(addConsentOptions(addModelOptions(command)))
    .option("--browser", "offer a Chromium browser")
    .option("--computer", "offer an X11 desktop")
    .option("--display <name>", "the X11 display for --computer, such as :99")
    .optionsGroup("Input, output and saving:")
    .addOption(new Option("--output <format>", "what stdout gets (default: text)").choices(["text", "json", "jsonl"]))
    .option("-q, --quiet", "no live status on stderr")
    .option("--no-stdin", "do not read stdin")
    .option("--encoding <name>", "the encoding of stdin, such as cp949 (default: utf-8)")
    .option("-c, --continue", "go on with the latest conversation in this workspace")
    .addOption(new Option("--resume <id>", "go on with this conversation").conflicts("continue"))
    .addOption(new Option("--no-save", "save nothing: no resume, trace or undo").conflicts(["continue", "resume"]));
}
