import type { Command } from "commander";
import type { SessionsFlags, TraceFlags, UndoFlags } from "../support/flags.ts";
import { cwdOption, reportOption, wholeNumber } from "./values.ts";

export function addSessionCommands(program: Command): void {
  const reporting = (command: Command): Command => command.addOption(reportOption()).addOption(cwdOption());
  const sessions = program.command("sessions").description("list, export or delete saved conversations");
  reporting(sessions.command("list", { isDefault: true }))
    .description("list this workspace's conversations, the latest first")
    .option("--all", "those of every workspace")
    .action(async (flags: SessionsFlags) => (await import("../commands/sessions.ts")).list(flags));
  sessions
    .command("export")
    .description("write a conversation to stdout as Markdown")
    .argument("[id]", "default: the latest here")
    .addOption(cwdOption())
    .action(async (id: string | undefined, flags: SessionsFlags) =>
      (await import("../commands/sessions-export.ts")).exportSession(id, flags),
    );
  reporting(sessions.command("delete"))
    .description("delete conversations, with their undo data and saved output")
    .argument("[ids...]")
    .option("--older-than <days>", "this workspace's conversations that have not changed for so long", wholeNumber)
    .option("--all", "with --older-than: those of every workspace")
    .action(async (ids: string[], flags: SessionsFlags) =>
      (await import("../commands/sessions.ts")).remove(ids, flags),
    );

  reporting(program.command("undo"))
    .description("revert what file tools changed in the latest turn or map run here that changed any")
    .option("--dry-run", "say which turn and files would be reverted, and change nothing")
    .option("-y, --yes", "revert even what git has committed since, without asking")
    .option(
      "--skip",
      "give up on files that are committed or cannot be reverted, so that the next undo reaches an older turn",
    )
    .action(async (flags: UndoFlags) => (await import("../commands/undo.ts")).undo(flags));

  reporting(program.command("trace"))
    .description("show a conversation's timeline and statistics")
    .argument("[id]", "default: the latest here")
    .option("--request <n>", "print this request, or the `last`, exactly as it was sent", (text) =>
      text === "last" ? text : wholeNumber(text),
    )
    .option("--task <n>", "look at this delegated task in place of the whole conversation", wholeNumber)
    .option("--call <n>", "print this call's whole input and result", wholeNumber)
    .action(async (id: string | undefined, flags: TraceFlags) =>
      (await import("../commands/trace.ts")).trace(id, flags),
    );
}
