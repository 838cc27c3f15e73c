import { checkServer } from "../../features/check/check-server.ts";
import { optionsFrom } from "../support/agent-options.ts";
import { EXIT } from "../support/exit.ts";
import type { CheckFlags } from "../support/flags.ts";
import { printNotices } from "../support/notices.ts";
import { report } from "../support/report.ts";

export async function checkLive(flags: CheckFlags): Promise<void> {
  const { data, text } = await checkServer({ ...optionsFrom(flags), onEvent: printNotices });
  report(flags, data, () => text);
  if (!data.ok) process.exitCode = EXIT.fault;
}
