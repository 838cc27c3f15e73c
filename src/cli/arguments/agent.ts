import { type Command, Option } from "commander";
import { UsageError } from "../../contract/errors.ts";
import type { AgentFlags } from "../support/flags.ts";
import { addConsentOptions, addLoopOptions, addModelOptions, examples } from "./options.ts";

export function addAgentCommands(program: Command): void {
  withAgentOptions(program.command("chat", { isDefault: true }))
    .description("talk with the agent in the terminal (the default command; without a terminal, the same as run)")
    .addHelpText("after", examples('chat "Why do the tests fail?"', "chat --continue"))
    .allowExcessArguments()
    .action(async (prompt: string | undefined, flags: AgentFlags, { args }: Command) => {
      await refuseCommandAsPrompt(program, prompt);
      if (args.length > 1) throw new UsageError("The prompt is one argument. Put it in quotes.");
      if (process.stdin.isTTY && process.stdout.isTTY) await (await import("../commands/chat.ts")).chat(prompt, flags);
      else await (await import("../commands/run.ts")).run(prompt, flags);
    });

  withAgentOptions(program.command("run"))
    .description("answer one prompt: the answer goes to stdout and live status to stderr")
    .addHelpText(
      "after",
      examples(
        'run --read-only "Review this change" < change.diff',
        'run --allow edit_file --max-cost 2 "Fix the typos in docs/"',
      ),
    )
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
  command.argument(
    "[prompt]",
    "what to do, in quotes. Text piped to stdin goes with it as data, or is the prompt if you give none",
  );
  return addLoopOptions(addConsentOptions(addModelOptions(command)))
    .option("--browser", "let the model use a Chromium browser")
    .option("--computer", "let the model use an X11 desktop")
    .option("--display <name>", "the X11 display for --computer, such as :99")
    .optionsGroup("Input, output and saving:")
    .addOption(
      new Option(
        "--output <format>",
        "what to print for a single prompt:\ntext: the answer (the default)\njson: one object with the answer, calls and cost\njsonl: one line for each event, as it happens",
      ).choices(["text", "json", "jsonl"]),
    )
    .option("-q, --quiet", "show no live status on stderr")
    .option("--no-stdin", "do not read stdin")
    .option("--encoding <name>", "the encoding of stdin, such as cp949 (default: utf-8)")
    .option("-c, --continue", "continue the latest conversation in this workspace")
    .addOption(
      new Option(
        "--resume <id>",
        "continue the conversation with this id, which `parallel-agent sessions` lists",
      ).conflicts("continue"),
    )
    .addOption(
      new Option("--no-save", "do not save the conversation; it then cannot be resumed, traced or undone").conflicts([
        "continue",
        "resume",
        "acceptEdits",
      ]),
    );
}
