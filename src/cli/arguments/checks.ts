import type { Command } from "commander";
import { addModelOptions, type Flags } from "./options.ts";
import { type ReportFlags, reportOption } from "./values.ts";

export interface CheckFlags extends Flags, ReportFlags {}

export function addCheckCommands(program: Command): void {
  const check = program
    .command("check")
    .description("see whether the model calls tools in parallel")
    .addOption(reportOption());
  addModelOptions(check).action(async (flags: CheckFlags) => (await import("../commands/check.ts")).checkLive(flags));
}
