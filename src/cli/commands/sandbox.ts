import { openSandbox } from "../../../tools/process/sandbox/sandbox.ts";
import type { SandboxUnavailable } from "../../../tools/process/sandbox/types.ts";
import { loadSettings, sandboxOptionsOf } from "../../agent/settings.ts";
import { UsageError } from "../../contract/errors.ts";
import { describeSandbox, runInSandbox } from "../../features/sandbox/sandbox.ts";
import { visible } from "../../terminal/text/visible.ts";
import { optionsFrom } from "../support/agent-options.ts";
import { EXIT } from "../support/exit.ts";
import type { SandboxFlags } from "../support/flags.ts";
import { printWarning } from "../support/notices.ts";
import { report } from "../support/report.ts";

export async function sandbox(words: readonly string[], flags: SandboxFlags): Promise<void> {
  const options = sandboxOptionsOf(await loadSettings(optionsFrom(flags), printWarning));
  const found = await openSandbox(options);
  if ("reason" in found) return refuse(found, words.length > 0, flags);
  try {
    if (words.length > 0) process.exitCode = await runInSandbox(found, words, printWarning);
    else await describeSandbox(found).then(({ facts, text }) => report(flags, facts, () => text));
  } finally {
    found.close();
  }
}

function refuse({ reason, remedy }: SandboxUnavailable, wantsCommand: boolean, flags: SandboxFlags): void {
  const text = [`There is no sandbox here, because ${reason}.`, remedy].filter(Boolean).join("\n");
  if (wantsCommand) throw new UsageError(text);
  report(flags, { works: false, reason, remedy }, () => visible(text));
  process.exitCode = EXIT.failure;
}
