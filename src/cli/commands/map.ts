import { UsageError } from "../../contract/errors.ts";
import type { Emit } from "../../contract/event.ts";
import { pendingOf } from "../../map/job.ts";
import type { Ledger } from "../../map/ledger.ts";
import { openState } from "../../map/open-state.ts";
import { Output } from "../../map/output.ts";
import { ProgressBar } from "../../map/progress.ts";
import type { Row } from "../../map/rows.ts";
import type { Verdict } from "../../map/state-records.ts";
import { summaryOf, summaryText } from "../../map/summary.ts";
import { MessageBatches } from "../../model/batches.ts";
import { formatCost, formatCount } from "../../view/format.ts";
import { visibleLine } from "../../view/visible.ts";
import type { MapFlags } from "../arguments/bulk.ts";
import { complain, EXIT, fail, handleInterrupts } from "../exit.ts";
import { gateBeside } from "../map/gate.ts";
import { keepHeapSmall } from "../map/heap.ts";
import { planOf } from "../map/plan.ts";
import { work } from "../map/work.ts";
import { report } from "../report.ts";
import { openRuntime } from "../runtime.ts";
import { loadSettings, type Settings } from "../settings.ts";

/** The output has every failure; stderr shows enough of them to see what is wrong. */
const FAILURES_SHOWN = 10;

export async function map(template: string, flags: MapFlags): Promise<void> {
  keepHeapSmall();
  let bar: ProgressBar | undefined;
  const warn = (text: string): void => (bar ? bar.say(text) : void process.stderr.write(`${visibleLine(text)}\n`));
  const tell = flags.quiet ? () => {} : warn;
  const emit: Emit = (event) => {
    if (event.type === "notice") (event.level === "warning" ? warn : tell)(event.text);
    if (event.type === "retry") bar?.noteRetry(event.waitMs);
  };

  const settings = await loadSettings({ ...flags, tools: flags.tools ?? [] }, emit);
  const plan = await planOf(template, flags, settings, warn);
  if (plan.recipe.tools === "" && (flags.batchTool || flags.toolChoice))
    throw new UsageError("map offers no tools unless --tools names them.");
  const runtime = await openRuntime(plan.recipe.tools === "" ? withoutTools(settings) : settings, emit);
  try {
    const service = new MessageBatches(runtime.client, settings.config.prices, emit, flags);
    const { ledger, target } = await openState({
      ...flags,
      ...plan,
      tell: warn,
      cancelBatch: (id) => service.cancel(id),
    });
    if (flags.maxCost !== undefined && ledger.usage.cost_usd === null)
      throw new UsageError("--max-cost counts earlier runs too, and the price of their model was unknown.");
    const chosen = plan.rows.slice(0, flags.limit);
    const todo = pendingOf(chosen, ledger);
    const doneEarlier = plan.rows.length - pendingOf(plan.rows, ledger).length;
    const output = new Output(target, ledger, plan.rows);
    await output.open(todo);

    bar = new ProgressBar(process.stderr, ledger, {
      ...flags,
      total: chosen.length,
      ended: chosen.length - todo.length,
    });
    if (process.stderr.isTTY) runtime.approver = gateBeside(bar, settings);
    const failures = { all: 0, uncertain: 0 };
    const onEnd = ({ number }: Row, verdict: Verdict): void => {
      bar?.count("error" in verdict);
      if (!("error" in verdict)) return;
      if (verdict.uncertain) failures.uncertain++;
      if (++failures.all <= FAILURES_SHOWN) tell(`Row ${number} failed: ${verdict.error}`);
    };
    const stopped = await work({ flags, plan, runtime, service, ledger, output, onEnd, tell }, todo);
    bar.close();
    await output.close();
    handleInterrupts(undefined);

    const summary = summaryOf(flags.out, plan, ledger, doneEarlier);
    if (!(stopped instanceof Error) || summary.done + summary.failed > 0 || flags.output === "json")
      report(flags, summary, () => summaryText(summary));
    if (stopped instanceof Error) fail(stopped);
    else conclude(stopped, failures, ledger, flags);
  } finally {
    await runtime.offer.close();
  }
}

/** So that no module is loaded and no server started. */
function withoutTools(settings: Settings): Settings {
  const config = { ...settings.config, tools: undefined, modules: undefined, mcp: undefined };
  return { ...settings, config, permissions: {} };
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
