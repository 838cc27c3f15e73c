import type { Command } from "commander";
import type { DiffFlags, SessionsFlags, TraceFlags, UndoFlags } from "../support/flags.ts";
import { cwdOption, examples, reportOption, wholeNumber } from "./options.ts";

const ID_HELP = "the conversation's id (default: the latest conversation in this workspace)";

export function addSessionCommands(program: Command): void {
  const reporting = (command: Command): Command => command.addOption(reportOption()).addOption(cwdOption());
  const sessions = program
    .command("sessions")
    .description("list, export or delete saved conversations")
    .addHelpText("after", examples("sessions export > chat.md", "sessions delete --older-than 30"));
  reporting(sessions.command("list", { isDefault: true }))
    .description("list this workspace's conversations, the latest first")
    .option("--all", "list the conversations of every workspace")
    .action(async (flags: SessionsFlags) => (await import("../commands/sessions.ts")).list(flags));
  sessions
    .command("export")
    .description("write a conversation to stdout as Markdown")
    .argument("[id]", ID_HELP)
    .addOption(cwdOption())
    .action(async (id: string | undefined, flags: SessionsFlags) =>
      (await import("../commands/sessions.ts")).exportSession(id, flags),
    );
  reporting(sessions.command("delete"))
    .description("delete conversations, with their undo data and saved output")
    .argument("[ids...]", "the ids of the conversations, which `parallel-agent sessions` lists")
    .option(
      "--older-than <days>",
      "delete this workspace's conversations that have not changed for this many days",
      wholeNumber,
    )
    .option("--all", "with --older-than: delete old conversations in every workspace")
    .action(async (ids: string[], flags: SessionsFlags) =>
      (await import("../commands/sessions.ts")).remove(ids, flags),
    );

  program
    .command("diff")
    .description("print what a conversation changed, as a patch for git apply")
    .addHelpText("after", examples("diff > work.patch", "diff --turn 2 | git apply -R"))
    .argument("[id]", ID_HELP)
    .option("--turn <n>", "print only the changes of turn n", wholeNumber)
    .addOption(cwdOption())
    .action(async (id: string | undefined, flags: DiffFlags) =>
      (await import("../commands/changes.ts")).diff(id, flags),
    );

  reporting(program.command("undo"))
    .description("revert the edits and workspace-write commands of the latest prompt or map run that had any")
    .addHelpText("after", examples("undo --dry-run", "undo"))
    .option("--dry-run", "show what would be reverted, and change nothing")
    .option("-y, --yes", "do not ask before reverting committed work, or passing over a turn of write commands")
    .option(
      "--skip",
      "give up on files that are committed or cannot be reverted, so that the next undo reaches older edits",
    )
    .action(async (flags: UndoFlags) => (await import("../commands/changes.ts")).undo(flags));

  reporting(program.command("trace"))
    .description("show a conversation's timeline and statistics")
    .addHelpText("after", examples("trace", "trace --call 3"))
    .argument("[id]", ID_HELP)
    .option("--request <n>", "print request n exactly as it was sent; n may be the word last", (text) =>
      text === "last" ? text : wholeNumber(text),
    )
    .option("--task <n>", "show only task n, of those that the model delegated", wholeNumber)
    .option("--call <n>", "print the whole input and result of call n", wholeNumber)
    .action(async (id: string | undefined, flags: TraceFlags) =>
      (await import("../commands/sessions.ts")).trace(id, flags),
    );
}
