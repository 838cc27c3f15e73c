import { checkHistory } from "../../features/check/check-history.ts";
import { EXIT } from "../support/exit.ts";
import type { CheckFlags } from "../support/flags.ts";
import { report } from "../support/report.ts";

export async function checkFile(path: string, flags: CheckFlags): Promise<void> {
  const checked = await checkHistory(path, { parallel: !flags.disableParallel, model: flags.model });
  if (flags.fix) {
    process.stdout.write(`${checked.repaired()}\n`);
    process.stderr.write(`${checked.repairText()}\n`);
  } else report(flags, checked.data, checked.text);
  if (!(flags.fix ? checked.isRepairable : checked.data.ok)) process.exitCode = EXIT.fault;
}
