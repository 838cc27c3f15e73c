import { type Command, InvalidArgumentError, Option } from "commander";
import { UsageError } from "../../contract/errors.ts";
import type { Shard } from "../../features/map/plan.ts";
import type { AgentFlags, MapFlags } from "../support/flags.ts";
import { addConsentOptions, addLoopOptions, addModelOptions, examples, reportOption, wholeNumber } from "./options.ts";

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

export function addBulkCommands(program: Command): void {
  const map = program
    .command("map")
    .description("run one prompt over every row of a file; run it again to continue where it stopped")
    .addHelpText(
      "after",
      examples(
        'map "Summarise: {review}" --input in.csv --out out.csv --limit 5',
        'map "Translate to Korean: {line}" --input in.txt --out out.jsonl',
      ),
    )
    .argument("<template>", "the prompt, with {column} for a row's value, or {line} for plain lines")
    .optionsGroup("Rows:")
    .requiredOption("--input <file>", "the rows, as CSV, TSV, JSON Lines or plain lines; - for stdin")
    .requiredOption("--out <file>", "where the results go: .jsonl, .csv or .tsv")
    .option("--encoding <name>", "the input's encoding, such as cp949 (default: utf-8)")
    .option("-j, --jobs <n>", "how many rows to work on at once (default: 8)", wholeNumber)
    .option("--limit <n>", "run only the first n rows, and estimate the cost of them all", wholeNumber)
    .option("--shard <i/n>", "split the rows into n parts and run only part i, as in 2/8", shard)
    .option("--batch-api", "use the Message Batches API: half the price, and each reply may take up to a day")
    .addOption(reportOption())
    .option("-q, --quiet", "show no progress on stderr")
    .optionsGroup("Running again:")
    .option("--keep-finished", "keep finished rows although the input, model, tools or --system changed")
    .addOption(
      new Option("--restart", "discard the earlier results, and run every row again").conflicts("keepFinished"),
    )
    .option(
      "--retry-uncertain",
      "also retry rows that stopped in the middle of a tool call, which may already have changed something",
    )
    .option(
      "--drop-missing-batches",
      "with --batch-api: give up on batches that the API no longer has, and send their rows again",
    );
  addLoopOptions(addConsentOptions(addModelOptions(map))).action(async (template: string, flags: MapFlags) =>
    (await import("../commands/map.ts")).map(template, flags),
  );
}

function shard(text: string): Shard {
  const [index = 0, count = 0] = /^(\d{1,9})\/(\d{1,9})$/.exec(text)?.slice(1).map(Number) ?? [];
  if (index >= 1 && index <= count) return { index, count };
  throw new InvalidArgumentError("Expected I/N with I from 1 to N, such as 2/8. Add 1 to an index that starts at 0.");
}
