import { lintTools } from "../../features/lint/report.ts";
import { optionsFrom } from "../support/agent-options.ts";
import { EXIT } from "../support/exit.ts";
import type { ToolsFlags } from "../support/flags.ts";
import { report } from "../support/report.ts";

export async function lint(file: string | undefined, flags: ToolsFlags): Promise<void> {
  const { data, text } = await lintTools(file, optionsFrom(flags));
  report(flags, data, () => text);
  if (data.faults > 0) process.exitCode = EXIT.fault;
}
