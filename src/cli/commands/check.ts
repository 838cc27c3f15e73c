import { checkHistory } from "../../features/check/check-history.ts";
import { EXIT } from "../support/exit.ts";
import { type CheckFlags, optionsFrom } from "../support/flags.ts";
import { printNotices, report } from "../support/output.ts";

export async function checkLive(flags: CheckFlags): Promise<void> {
  // Only this form of the command needs the agent, which is slow to load.
  const { checkServer } = await import("../../features/check/check-server.ts");
  const { data, text } = await checkServer({ ...optionsFrom(flags), onEvent: printNotices });
  report(flags, data, () => text);
  if (!data.ok) process.exitCode = EXIT.fault;
}

export async function checkFile(path: string, flags: CheckFlags): Promise<void> {
  const checked = await checkHistory(path, { parallel: !flags.disableParallel, model: flags.model });
  if (flags.fix) {
    process.stdout.write(`${checked.repaired()}\n`);
    process.stderr.write(`${checked.repairText()}\n`);
  } else report(flags, checked.data, checked.text);
  if (!(flags.fix ? checked.isRepairable : checked.data.ok)) process.exitCode = EXIT.fault;
}
