// Every command with its arguments and help. What a command does is in commands/, and is loaded when it runs.
import manifest from "../../package.json" with { type: "json" };
import { UsageError } from "../contract/errors.ts";
import { CliCommand, CONCURRENCY_HELP, commaList, dollars, percent, repeated, shard, wholeNumber } from "./options.ts";
import type { Flags } from "./support/flags.ts";

const ID_HELP = "the conversation's id (default: the latest conversation in this workspace)";
const NAME_HELP = "the server's name in the config, as `parallel-agent mcp list` shows it";
const IGNORE_CONFIG_HELP = "ignore the project's config";

export const program = new CliCommand("parallel-agent")
  .description("An agent that runs tool calls as fast as Promise.all and as safely as a for loop.")
  .version(manifest.version, undefined, "show the version")
  .helpOption(undefined, "show this help")
  .helpCommand("help [command]", "show a command's options, with examples")
  // Each description names its own choices and default in plain words, so commander must not append them again.
  .configureHelp({ optionDescription: (it) => it.description, argumentDescription: (it) => it.description })
  .examples("demo", '"Why do the tests fail?"', "help run")
  .enablePositionalOptions()
  .exitOverride();

addPromptCommand(
  "chat",
  "talk with the agent in the terminal (the default command; without a terminal, the same as run)",
)
  .examples('chat "Why do the tests fail?"', "chat --continue")
  .allowExcessArguments()
  .action(async (prompt: string | undefined, flags: Flags, { args }: CliCommand) => {
    await refuseCommandAsPrompt(prompt);
    if (args.length > 1) throw new UsageError("The prompt is one argument. Put it in quotes.");
    if (process.stdin.isTTY && process.stdout.isTTY) await (await import("./commands/chat.ts")).chat(prompt, flags);
    else await (await import("./commands/run.ts")).run(prompt, flags);
  });

addPromptCommand("run", "answer one prompt: the answer goes to stdout and live status to stderr")
  .examples(
    'run --read-only "Review this change" < change.diff',
    'run --allow edit_file --max-cost 2 "Fix the typos in docs/"',
  )
  .runs(async () => (await import("./commands/run.ts")).run);

program
  .add("demo", "watch a scripted model fix a bug in a temporary project; needs no key and no network")
  .runs(async () => (await import("./commands/demo.ts")).demo);

program
  .add("map", "run one prompt over every row of a file; run it again to continue where it stopped")
  .examples(
    'map "Summarise: {review}" --input in.csv --out out.csv --limit 5',
    'map "Translate to Korean: {line}" --input in.txt --out out.jsonl',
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
  .outputOption()
  .option("-q, --quiet", "show no progress on stderr")
  .optionsGroup("Running again:")
  .option("--keep-finished", "keep finished rows although the input, model, tools or --system changed")
  .option("--restart", "discard the earlier results, and run every row again")
  .conflicts("keepFinished")
  .option(
    "--retry-uncertain",
    "also retry rows that stopped in the middle of a tool call, which may already have changed something",
  )
  .option(
    "--drop-missing-batches",
    "with --batch-api: give up on batches that the API no longer has, and send their rows again",
  )
  .modelOptions()
  .consentOptions()
  .loopOptions()
  .runs(async () => (await import("./commands/map.ts")).map);

program
  .add("check", "test whether the model calls tools in parallel, or find the faults in a saved message history")
  .examples("check --base-url http://localhost:8080", "check history.json --fix > fixed.json")
  .argument(
    "[file]",
    "a messages array or request body, as JSON or JSON Lines; - for stdin. Without a file, check sends test requests to the model",
  )
  .option("--fix", "print the file's history, repaired")
  .reportOptions()
  .option("--no-project", IGNORE_CONFIG_HELP)
  .modelOptions()
  .runs(async () => (await import("./commands/check.ts")).check);

program
  .add("eval", "score tool descriptions and prompts by the calls that the model makes with them; no tool is run")
  .examples("eval built-in --print > suite.yaml", "eval suite.yaml --max-cost 2 --min-score 90")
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
  .option("--print", "print the suite, to start one of your own from it")
  .reportOptions()
  .option("--no-project", IGNORE_CONFIG_HELP)
  .modelOptions()
  .runs(async () => (await import("./commands/eval.ts")).evaluate);

const sessions = program
  .add("sessions", "list, export or delete saved conversations")
  .examples("sessions export > chat.md", "sessions delete --older-than 30");
sessions
  .add("list", "list this workspace's conversations, the latest first")
  .reportOptions()
  .option("--all", "list the conversations of every workspace")
  .runs(async () => (await import("./commands/sessions.ts")).list);
sessions
  .add("export", "write a conversation to stdout as Markdown")
  .argument("[id]", ID_HELP)
  .cwdOption()
  .runs(async () => (await import("./commands/sessions.ts")).exportSession);
sessions
  .add("delete", "delete conversations, with their undo data and saved output")
  .reportOptions()
  .argument("[ids...]", "the ids of the conversations, which `parallel-agent sessions` lists")
  .option(
    "--older-than <days>",
    "delete this workspace's conversations that have not changed for this many days",
    wholeNumber,
  )
  .option("--all", "with --older-than: delete old conversations in every workspace")
  .runs(async () => (await import("./commands/sessions.ts")).remove);

program
  .add("diff", "print what a conversation changed, as a patch for git apply")
  .examples("diff > work.patch", "diff --turn 2 | git apply -R")
  .argument("[id]", ID_HELP)
  .option("--turn <n>", "print only the changes of turn n", wholeNumber)
  .cwdOption()
  .runs(async () => (await import("./commands/changes.ts")).diff);

program
  .add("undo", "revert the edits and workspace-write commands of the latest prompt or map run that had any")
  .examples("undo --dry-run", "undo")
  .reportOptions()
  .option("--dry-run", "show what would be reverted, and change nothing")
  .option("-y, --yes", "do not ask before reverting committed work, or passing over a turn of write commands")
  .option(
    "--skip",
    "give up on files that are committed or cannot be reverted, so that the next undo reaches older edits",
  )
  .runs(async () => (await import("./commands/changes.ts")).undo);

program
  .add("trace", "show a conversation's timeline and statistics")
  .examples("trace", "trace --call 3")
  .argument("[id]", ID_HELP)
  .reportOptions()
  .option("--request <n>", "print request n exactly as it was sent; n may be the word last", (text) =>
    text === "last" ? text : wholeNumber(text),
  )
  .option("--task <n>", "show only task n, of those that the model delegated", wholeNumber)
  .option("--call <n>", "print the whole input and result of call n", wholeNumber)
  .runs(async () => (await import("./commands/sessions.ts")).trace);

const tools = program
  .add("tools", "inspect, check and try tools without a model")
  .examples("tools list", 'tools call get_time \'{"timezone": "Asia/Seoul"}\'');
const addToolsReport = (name: string, description: string): CliCommand =>
  tools
    .add(name, description)
    .outputOption()
    .option("--tools <a,b>", "only these tools; * stands for any text", commaList)
    .option("--batch-tool", "include batch_tool, which wraps several calls in one");
addToolsReport(
  "list",
  "list each tool: where it comes from, what it reads and writes, and whether it asks for approval",
)
  .consentOptions()
  .runs(async () => (await import("./commands/tools.ts")).list);
tools
  .add("call", "call one tool yourself; the call is validated and approved just as the model's would be")
  .examples('tools call read_file \'{"path": "README.md"}\'', "tools call --yes write_file - < input.json")
  .argument("<name>", "the tool's name, as `parallel-agent tools list` shows it")
  .argument("[json]", "the tool's input as a JSON object, or - for stdin (default: {})", "{}")
  .outputOption()
  .option("--concurrency <n>", CONCURRENCY_HELP, wholeNumber)
  .option("-q, --quiet", "show no live status on stderr")
  .consentOptions()
  .runs(async () => (await import("./commands/tools.ts")).call);
addToolsReport(
  "lint",
  "find tool names, descriptions and schemas that would mislead a model, or that the API would refuse",
)
  .argument("[file]", "a JSON file of tool definitions, or - for stdin (default: the tools of this workspace)")
  .option("--no-project", IGNORE_CONFIG_HELP)
  .cwdOption()
  .runs(async () => (await import("./commands/tools.ts")).lint);

program
  .add("sandbox", "say whether the sandbox works here and which files it can see, or run a command in it")
  .examples("sandbox", "sandbox -- npm test", "sandbox --compare -- npm test")
  .argument("[command...]", "the command to run, after --: a program with its arguments, or one quoted line for bash")
  .passThroughOptions()
  .option("--compare", "run the command in the sandbox, then outside with your rights, and explain a difference")
  .option("--deny <rule>", "hide the files that match a rule, such as 'read_file(data/**)'; repeatable", repeated)
  .option("--no-project", IGNORE_CONFIG_HELP)
  .reportOptions()
  .runs(async () => (await import("./commands/sandbox.ts")).sandbox);

program
  .add("trust", "review this project's config, and allow the agent to use it and the scripts that it names")
  .examples("trust --show", "trust")
  .option("--show", "show the config and whether it is trusted, and change nothing")
  .option("--revoke", "stop trusting this project")
  .reportOptions()
  .runs(async () => (await import("./commands/trust.ts")).trust);

const mcp = program
  .add("mcp", "list the MCP servers, and sign in to those that ask for it")
  .examples("mcp list", "mcp login tracker");
const addMcpCommand = (name: string, description: string): CliCommand =>
  mcp.add(name, description).option("--no-project", "ignore the project's servers").reportOptions();
addMcpCommand("list", "start each server, and say whether it works").runs(
  async () => (await import("./commands/mcp.ts")).list,
);
addMcpCommand("login", "sign in to a server with your browser")
  .argument("<name>", NAME_HELP)
  .runs(async () => (await import("./commands/mcp.ts")).login);
addMcpCommand("logout", "sign out of a server, and delete its saved tokens")
  .argument("<name>", NAME_HELP)
  .runs(async () => (await import("./commands/mcp.ts")).logout);

function addPromptCommand(name: string, description: string): CliCommand {
  return program
    .add(name, description)
    .argument(
      "[prompt]",
      "what to do, in quotes. Text piped to stdin goes with it as data, or is the prompt if you give none",
    )
    .modelOptions()
    .consentOptions()
    .loopOptions()
    .option("--browser", "let the model use a Chromium browser")
    .option("--computer", "let the model use an X11 desktop")
    .option("--display <name>", "the X11 display for --computer, such as :99")
    .optionsGroup("Input, output and saving:")
    .choice(
      "--output <format>",
      "what to print for a single prompt:\ntext: the answer (the default)\njson: one object with the answer, calls and cost\njsonl: one line for each event, as it happens",
      ["text", "json", "jsonl"],
    )
    .option("-q, --quiet", "show no live status on stderr")
    .option("--no-stdin", "do not read stdin")
    .option("--encoding <name>", "the encoding of stdin, such as cp949 (default: utf-8)")
    .option("-c, --continue", "continue the latest conversation in this workspace")
    .option("--resume <id>", "continue the conversation with this id, which `parallel-agent sessions` lists")
    .conflicts("continue")
    .option("--no-save", "do not save the conversation; it then cannot be resumed, traced or undone")
    .conflicts("continue", "resume", "acceptEdits");
}

/** Sent as a prompt, `sesions` or `-y undo` would cost a request. After an explicit `chat`, any word is a prompt. */
async function refuseCommandAsPrompt(word: string | undefined): Promise<void> {
  if (!word || process.argv[2] === "chat") return;
  const all = program.commands.map((command) => command.name());
  if (all.includes(word)) throw new UsageError(`Options go after the command: parallel-agent ${word} [options].`);
  if (word !== process.argv[2] || !/^[a-z]{4,}$/.test(word)) return;
  const names = all.filter((name) => Math.abs(name.length - word.length) <= 1);
  const hint = (await import("../config/near-miss.ts")).didYouMean(word, names);
  if (hint)
    throw new UsageError(`There is no command ${word}.${hint} To send it as a prompt: parallel-agent chat ${word}`);
}
