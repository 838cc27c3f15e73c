import { type Command, InvalidArgumentError } from "commander";
import { UsageError } from "../../contract/errors.ts";
import type { CheckFlags, EvalFlags } from "../support/flags.ts";
import { addModelOptions } from "./options.ts";
import { commaList, cwdOption, dollars, reportOption, wholeNumber } from "./values.ts";

export function addCheckCommands(program: Command): void {
  const check = program
    .command("check")
    .description("see whether the model calls tools in parallel, or find the faults in a saved history")
    .argument("[file]", "a messages array or request body, as JSON or JSON Lines; - for stdin")
    .option("--fix", "print the file's history, repaired");
  withSharedOptions(check).action(async (file: string | undefined, flags: CheckFlags) => {
    if (file !== undefined) return (await import("../commands/check-file.ts")).checkFile(file, flags);
    if (flags.fix) throw new UsageError("--fix needs a file, or - for stdin.");
    return (await import("../commands/check.ts")).checkLive(flags);
  });

  const evaluate = program
    .command("eval")
    .description("compare tool descriptions and prompts by the calls that they produce; executes no tool")
    .argument(
      "<suite>",
      "a YAML file, - for stdin, built-in for the built-in tools, or access for how commands are labelled",
    )
    .option("--repeats <n>", "requests for each case and variant (default: the suite's, else 5)", wholeNumber)
    .option("--variants <a,b>", "run only these variants; the suite as written is baseline", commaList)
    .option("--tags <a,b>", "run only the cases that have one of these tags", commaList)
    .option("--jobs <n>", "the most requests in flight", wholeNumber, 4)
    .option("--max-cost <usd>", "send no request that is likely to pass this total", dollars)
    .option("--min-score <percent>", "exit with 5 when a variant scores less", percent, 100)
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
