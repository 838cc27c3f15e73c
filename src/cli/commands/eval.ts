import { createAgent } from "../../agent/agent.ts";
import type { Emit } from "../../contract/event.ts";
import { formatCost } from "../../contract/usage.ts";
import { createInterrupts } from "../../contract/waiting.ts";
import { type EvalOptions, openPlan, readSuite } from "../../features/eval/open.ts";
import { type EvalRun, requestsIn, runPlan } from "../../features/eval/run.ts";
import { type EvalSummary, summarise } from "../../features/eval/summary.ts";
import { planText, summaryText } from "../../features/eval/text.ts";
import { requestOptions } from "../../model/models.ts";
import { formatCount } from "../../terminal/text/format.ts";
import { complain, EXIT, handleInterrupts } from "../support/exit.ts";
import { type Flags, optionsFrom } from "../support/flags.ts";
import { printNotices, printWarning, report } from "../support/output.ts";

type EvalFlags = Flags & EvalOptions & { jobs: number; minScore: number; dryRun?: boolean; print?: boolean };

const CLEAR_LINE = "\r\x1b[K";

export async function evaluate(path: string, flags: EvalFlags): Promise<void> {
  const text = await readSuite(path);
  if (flags.print) return void process.stdout.write(text);
  const agent = await createAgent({ ...optionsFrom(flags), exactTools: [], onEvent: printNotices });
  const { settings } = agent.runtime;
  const { model } = settings.choices;
  const options = requestOptions(settings.choices, true);
  const plan = await openPlan({ path, text }, flags, {
    agent: optionsFrom(flags),
    request: options,
    warn: printWarning,
  });
  const { about, cases, repeats } = plan;
  const outline = { model, about, cases: cases.length, repeats, planned: requestsIn(plan) };
  if (flags.dryRun) return report(flags, outline, () => `${planText(plan, model)}. None was sent.`);

  const { signals, interrupt } = createInterrupts();
  handleInterrupts(interrupt);
  const emit: Emit = (event) => {
    if (event.type !== "retry") return;
    progress("");
    printNotices(event);
  };
  const context = { model: agent.runtime.model, options, root: plan.root, signal: signals.interrupted, emit };
  const run = await runPlan(plan, context, flags, ({ trials, usage }) =>
    progress(`${trials.length} of ${outline.planned} requests, ${formatCost(usage.cost_usd)}`),
  );
  handleInterrupts(undefined);
  progress("");

  const summary = summarise(plan, run.trials);
  const data = { ...outline, stopped: run.stopped ?? null, usage: run.usage, ...summary, trials: run.trials };
  report(flags, data, () => summaryText(plan, model, run, summary));
  const problem = problemOf(run, summary, flags, outline.planned);
  if (problem) complain(...problem);
}

function progress(line: string): void {
  if (process.stderr.isTTY) process.stderr.write(CLEAR_LINE + line);
}

function problemOf(
  { trials, stopped }: EvalRun,
  { variants }: EvalSummary,
  flags: EvalFlags,
  planned: number,
): [message: string, code: number] | undefined {
  const after = `after ${trials.length} of ${planned} requests`;
  const errors = trials.filter(({ outcome }) => outcome === "error");
  // A mean of fractions can fall a hair short of the figure that it equals.
  const low = variants.filter(({ score }) => score && score.mean * 100 < flags.minScore - 1e-9);
  if (stopped === "interrupt") return [`Interrupted ${after}.`, EXIT.interrupted];
  if (stopped === "errors")
    return [`Stopped ${after}, since the rest would fail too. ${errors.at(-1)?.why}`, EXIT.failure];
  if (stopped === "cost")
    return [`Stopped ${after}, because one more could exceed --max-cost ${flags.maxCost}.`, EXIT.unfinished];
  if (low.length > 0)
    return [`Below --min-score ${flags.minScore}: ${low.map(({ name }) => name).join(", ")}.`, EXIT.fault];
  if (errors.length > 0)
    return [`${formatCount(errors.length, "request")} gave no reply to judge. ${errors.at(-1)?.why}`, EXIT.failure];
  return undefined;
}
