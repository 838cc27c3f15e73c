import { UsageError } from "../../contract/errors.ts";
import { checkHistory } from "../../features/check/check-history.ts";
import { EXIT } from "../support/exit.ts";
import { type Flags, optionsFrom } from "../support/flags.ts";
import { printNotices, report } from "../support/output.ts";

export async function check(file: string | undefined, flags: Flags & { fix?: boolean }): Promise<void> {
  if (file !== undefined) return checkFile(file, flags);
  if (flags.fix) throw new UsageError("--fix needs a file, or - for stdin.");
  // Only this form of the command needs the agent, which is slow to load.
  const { checkServer } = await import("../../features/check/check-server.ts");
  const { data, text } = await checkServer({ ...optionsFrom(flags), onEvent: printNotices });
  report(flags, data, () => text);
  if (!data.ok) process.exitCode = EXIT.fault;
}

async function checkFile(path: string, flags: Flags & { fix?: boolean }): Promise<void> {
  const checked = await checkHistory(path, { parallel: !flags.disableParallel, model: flags.model });
  if (flags.fix) {
    process.stdout.write(`${checked.repaired()}\n`);
    process.stderr.write(`${checked.repairText()}\n`);
  } else report(flags, checked.data, checked.text);
  if (!(flags.fix ? checked.isRepairable : checked.data.ok)) process.exitCode = EXIT.fault;
}
