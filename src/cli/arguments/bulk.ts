import { type Command, InvalidArgumentError, Option } from "commander";
import type { Shard } from "../../features/map/rows.ts";
import type { MapFlags } from "../support/flags.ts";
import { addConsentOptions, addLoopOptions, addModelOptions, examples, reportOption, wholeNumber } from "./options.ts";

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
