import { openSandbox } from "../../../tools/process/sandbox/sandbox.ts";
import type { SandboxUnavailable } from "../../../tools/process/sandbox/types.ts";
import { loadSettings, sandboxOptionsOf } from "../../agent/settings.ts";
import { UsageError } from "../../contract/errors.ts";
import { compareVerdicts } from "../../features/sandbox/compare.ts";
import { checkInSandbox, describeSandbox, lineOf } from "../../features/sandbox/sandbox.ts";
import { visible } from "../../terminal/text/visible.ts";
import { EXIT } from "../support/exit.ts";
import { type Flags, optionsFrom } from "../support/flags.ts";
import { printWarning, report } from "../support/output.ts";

export async function sandbox(words: readonly string[], flags: Flags & { compare?: boolean }): Promise<void> {
  if (flags.compare && words.length === 0)
    throw new UsageError("--compare needs a command, as in: parallel-agent sandbox --compare -- npm test");
  const options = sandboxOptionsOf(await loadSettings(optionsFrom(flags), printWarning));
  const found = await openSandbox(options);
  if ("reason" in found) return refuse(found, words.length > 0, flags);
  try {
    if (flags.compare) {
      const show = (output: string): void => void process.stderr.write(output);
      const { agree, facts, text } = await compareVerdicts(found, words, { warn: printWarning, show });
      report(flags, facts, () => text);
      if (!agree) process.exitCode = EXIT.failure;
    } else if (words.length > 0) {
      const { code, notes } = await checkInSandbox(found, lineOf(words), "inherit");
      for (const note of notes) printWarning(note);
      process.exitCode = code;
    } else await describeSandbox(found).then(({ facts, text }) => report(flags, facts, () => text));
  } finally {
    found.close();
  }
}

function refuse({ reason, remedy }: SandboxUnavailable, wantsCommand: boolean, flags: Flags): void {
  const text = [`There is no sandbox here, because ${reason}.`, remedy].filter(Boolean).join("\n");
  if (wantsCommand) throw new UsageError(text);
  report(flags, { works: false, reason, remedy }, () => visible(text));
  process.exitCode = EXIT.failure;
}
