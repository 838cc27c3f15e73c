import { type Command, InvalidArgumentError, Option } from "commander";
import type { Shard } from "../../features/map/rows.ts";
import type { MapFlags } from "../support/flags.ts";
import { addConsentOptions, addLoopOptions, addModelOptions } from "./options.ts";
import { reportOption, wholeNumber } from "./values.ts";

export function addBulkCommands(program: Command): void {
  const map = program
    .command("map")
    .description("run one prompt over every row of a file; run it again to go on where it stopped")
    .argument("<template>", "the prompt, with {column} for a row's value, or {line} for plain lines")
    .optionsGroup("Rows:")
    .requiredOption("--input <file>", "CSV, TSV, JSON Lines or plain lines; - is stdin")
    .requiredOption("--out <file>", "where the results go: .jsonl, .csv or .tsv")
    .option("--encoding <name>", "the input's encoding, such as cp949 (default: utf-8)")
    .option("-j, --jobs <n>", "rows at work at once (default: 8)", wholeNumber)
    .option("--limit <n>", "run only the first rows, and project the total cost", wholeNumber)
    .option("--shard <i/n>", "run only part i of n, counted from 1", shard)
    .option("--batch-api", "use the Message Batches API: half the price, and up to a day for each round")
    .addOption(reportOption())
    .option("-q, --quiet", "no progress on stderr")
    .optionsGroup("Running again:")
    .option("--keep-finished", "keep finished rows although the input, model, tools or --system changed")
    .addOption(new Option("--restart", "discard the earlier results").conflicts("keepFinished"))
    .option("--retry-uncertain", "go on with rows whose action was cut off, and may have run")
    .option("--drop-missing-batches", "give up batches that the API no longer knows, and ask for their rows again");
  addLoopOptions(addConsentOptions(addModelOptions(map))).action(async (template: string, flags: MapFlags) =>
    (await import("../commands/map.ts")).map(template, flags),
  );
}

function shard(text: string): Shard {
  const [index = 0, count = 0] = /^(\d{1,9})\/(\d{1,9})$/.exec(text)?.slice(1).map(Number) ?? [];
  if (index >= 1 && index <= count) return { index, count };
  throw new InvalidArgumentError("Expected I/N with I from 1 to N, such as 2/8. Add 1 to an index that starts at 0.");
}
