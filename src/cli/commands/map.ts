import type { Settings } from "../../agent/settings.ts";
import type { Approver } from "../../contract/gate.ts";
import { formatCost } from "../../contract/usage.ts";
import { type MapOutcome, runMap } from "../../features/map/map.ts";
import type { MapOptions } from "../../features/map/plan.ts";
import { ProgressBar, summaryText } from "../../features/map/progress.ts";
import { formatCount } from "../../terminal/text/format.ts";
import { complain, EXIT, fail, handleInterrupts } from "../support/exit.ts";
import { conversationOptionsFrom, type Flags } from "../support/flags.ts";
import { report } from "../support/output.ts";

export async function map(template: string, flags: Flags & MapOptions): Promise<void> {
  const bar = new ProgressBar(flags.quiet);
  const outcome = await runMap(template, flags, await conversationOptionsFrom(flags), {
    bar,
    approverFor: process.stderr.isTTY ? (settings) => gateBeside(bar, settings) : undefined,
    onInterrupt: handleInterrupts,
  });
  const { summary, stopped } = outcome;
  if (!(stopped instanceof Error) || summary.done + summary.failed > 0 || flags.output === "json")
    report(flags, summary, () => summaryText(summary));
  if (stopped instanceof Error) fail(stopped);
  else setExitCode(outcome, bar, flags);
}

function setExitCode(
  { summary, stopped, lost }: MapOutcome,
  { failed, uncertain }: ProgressBar,
  flags: Flags & MapOptions,
): void {
  const { restart, maxCost, out } = flags;
  const again = `Run it again${restart ? ", without --restart," : ""}`;
  if (stopped === "interrupt") complain(`Interrupted. ${again} to go on.`, EXIT.interrupted);
  else if (stopped === "budget") {
    const cutOff = lost > 0 ? `, besides ${formatCount(lost, "interrupted request")} that may have been billed` : "";
    const spent = formatCost(summary.usage.cost_usd) + cutOff;
    complain(`Stopped at --max-cost ${maxCost}, having spent ${spent}. ${again} with a higher limit.`, EXIT.unfinished);
  } else if (failed > 0) {
    const held =
      uncertain > 0 ? ` ${uncertain} may already have changed something. Check that, then pass --retry-uncertain.` : "";
    const retry = uncertain < failed ? ` ${again} to retry.` : "";
    complain(`${formatCount(failed, "row")} failed; ${out} says why.${retry}${held}`, EXIT.fault);
  }
}

/** The terminal's gate, which takes the progress bar's place while it is open. */
function gateBeside(bar: ProgressBar, { root, config }: Settings): Approver {
  return {
    ask: (questions, signal) =>
      bar.whileHidden(async () => {
        const { standaloneGate } = await import("../../terminal/ui/watch.ts");
        return standaloneGate(root, { output: process.stderr, theme: config.theme }).ask(questions, signal);
      }),
  };
}
