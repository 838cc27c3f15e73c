import { createAgent } from "../../agent/agent.ts";
import { UsageError } from "../../contract/errors.ts";
import type { Emit } from "../../contract/event.ts";
import { formatCost } from "../../contract/usage.ts";
import { pendingOf } from "../../features/map/job.ts";
import type { Ledger } from "../../features/map/ledger.ts";
import { openState } from "../../features/map/open-state.ts";
import { OutputFile } from "../../features/map/output.ts";
import { planOf } from "../../features/map/plan.ts";
import { ProgressBar } from "../../features/map/progress.ts";
import type { Row } from "../../features/map/rows.ts";
import type { RowResult } from "../../features/map/state-records.ts";
import { summaryOf, summaryText } from "../../features/map/summary.ts";
import { work } from "../../features/map/work.ts";
import { MessageBatches } from "../../model/batches.ts";
import { formatCount } from "../../terminal/text/format.ts";
import { conversationOptionsFrom } from "../support/agent-options.ts";
import { complain, EXIT, fail, handleInterrupts } from "../support/exit.ts";
import type { MapFlags } from "../support/flags.ts";
import { keepHeapSmall } from "../support/heap.ts";
import { gateBeside } from "../support/map-gate.ts";
import { printWarning } from "../support/notices.ts";
import { report } from "../support/report.ts";

/** The output file has every failure, so stderr shows only enough of them to tell what is wrong. */
const FAILURES_SHOWN = 10;

export async function map(template: string, flags: MapFlags): Promise<void> {
  keepHeapSmall();
  let bar: ProgressBar | undefined;
  const warn = (text: string): void => (bar ? bar.say(text) : printWarning(text));
  const tell = flags.quiet ? () => {} : warn;
  const emit: Emit = (event) => {
    if (event.type === "notice") (event.level === "warning" ? warn : tell)(event.text);
    if (event.type === "retry") bar?.noteRetry(event.waitMs);
  };

  const options = { ...(await conversationOptionsFrom(flags)), only: flags.tools ?? [], delegate: false };
  const plan = await planOf(template, flags, options, warn);
  const hasTools = plan.recipe.tools !== "";
  if (!hasTools && (flags.batchTool || flags.toolChoice))
    throw new UsageError("map offers no tools unless --tools names them.");
  const agent = await createAgent({ ...options, exactTools: hasTools ? undefined : [], onEvent: emit });
  const { settings, endpoint } = agent.runtime;
  try {
    const service = new MessageBatches(endpoint, emit, flags);
    const { ledger, target } = await openState({
      ...flags,
      ...plan,
      recipe: { ...plan.recipe, model: settings.choices.model },
      tell: warn,
      cancelBatch: (id) => service.cancel(id),
    });
    if (flags.maxCost !== undefined && ledger.usage.cost_usd === null)
      throw new UsageError("--max-cost counts earlier runs too, and the price of their model was unknown.");
    const chosen = plan.rows.slice(0, flags.limit);
    const todo = pendingOf(chosen, ledger);
    const doneEarlier = plan.rows.length - pendingOf(plan.rows, ledger).length;
    const output = new OutputFile(target, ledger, plan.rows);
    await output.open(todo);

    bar = new ProgressBar(process.stderr, ledger, {
      ...flags,
      total: chosen.length,
      ended: chosen.length - todo.length,
    });
    if (process.stderr.isTTY) agent.setApprover(gateBeside(bar, settings));
    const failures = { all: 0, uncertain: 0 };
    const onEnd = ({ number }: Row, verdict: RowResult): void => {
      bar?.count("error" in verdict);
      if (!("error" in verdict)) return;
      if (verdict.uncertain) failures.uncertain++;
      if (++failures.all <= FAILURES_SHOWN) tell(`Row ${number} failed: ${verdict.error}`);
    };
    const stopped = await work(
      { options: flags, plan, agent, service, ledger, output, onEnd, tell, onInterrupt: handleInterrupts },
      todo,
    );
    bar.close();
    await output.close();
    handleInterrupts(undefined);

    const summary = summaryOf(flags.out, plan, ledger, doneEarlier);
    if (!(stopped instanceof Error) || summary.done + summary.failed > 0 || flags.output === "json")
      report(flags, summary, () => summaryText(summary));
    if (stopped instanceof Error) fail(stopped);
    else conclude(stopped, failures, ledger, flags);
  } finally {
    await agent.close();
  }
}

function conclude(
  stopped: "interrupt" | "budget" | undefined,
  { all, uncertain }: { all: number; uncertain: number },
  { usage, lost }: Ledger,
  { restart, maxCost, out }: MapFlags,
): void {
  const again = `Run it again${restart ? ", without --restart," : ""}`;
  if (stopped === "interrupt") complain(`Interrupted. ${again} to go on.`, EXIT.interrupted);
  else if (stopped === "budget") {
    const cutOff = lost > 0 ? `, besides ${formatCount(lost, "interrupted request")} that may have been billed` : "";
    const spent = formatCost(usage.cost_usd) + cutOff;
    complain(`Stopped at --max-cost ${maxCost}, having spent ${spent}. ${again} with a higher limit.`, EXIT.unfinished);
  } else if (all > 0) {
    const held = uncertain > 0 ? ` ${uncertain} may have acted, and will wait for --retry-uncertain.` : "";
    const retry = uncertain < all ? ` ${again} to retry.` : "";
    complain(`${formatCount(all, "row")} failed; ${out} says why.${retry}${held}`, EXIT.fault);
  }
}
