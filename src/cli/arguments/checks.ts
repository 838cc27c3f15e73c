import { type Command, InvalidArgumentError } from "commander";
import { UsageError } from "../../contract/errors.ts";
import type { CheckFlags, EvalFlags } from "../support/flags.ts";
import { addModelOptions, commaList, cwdOption, dollars, examples, reportOption, wholeNumber } from "./options.ts";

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
