import { setMaxListeners } from "node:events";
import builtInSuite from "../../../fixtures/eval/built-in.yaml" with { type: "text" };
import { createAgent } from "../../agent/agent.ts";
import { UsageError } from "../../contract/errors.ts";
import type { RequestOptions } from "../../contract/model.ts";
import { formatCost } from "../../contract/usage.ts";
import { audit } from "../../features/check/audit.ts";
import { type EvalPlan, planOf, type SuiteSource } from "../../features/eval/plan.ts";
import { type Run, requestsIn, runPlan } from "../../features/eval/run.ts";
import { openSource } from "../../features/eval/suite-source.ts";
import { type Summary, summarise } from "../../features/eval/summary.ts";
import { planText, summaryText } from "../../features/eval/text.ts";
import { requestFor } from "../../features/eval/trial.ts";
import { AccessError } from "../../model/failures.ts";
import { factsOf } from "../../model/models.ts";
import { requestOptions } from "../../model/options.ts";
import { validatorFor } from "../../schema/validator.ts";
import { formatCount } from "../../terminal/text/format.ts";
import { inputName, readInput } from "../../workspace/input.ts";
import { optionsFrom } from "../support/agent-options.ts";
import { complain, EXIT, handleInterrupts } from "../support/exit.ts";
import type { EvalFlags } from "../support/flags.ts";
import { printNotices, printWarning } from "../support/notices.ts";
import { report } from "../support/report.ts";

const MAX_SUITE_MB = 2;
const CLEAR_LINE = "\r\x1b[K";

export async function evaluate(path: string, flags: EvalFlags): Promise<void> {
  const text = path === "built-in" ? builtInSuite : await readInput(path, MAX_SUITE_MB);
  if (flags.print) return void process.stdout.write(text);
  const agent = await createAgent({ ...optionsFrom(flags), exactTools: [], onEvent: printNotices });
  const { settings } = agent.runtime;
  const { model } = settings.choices;
  const options = requestOptions(settings.choices, true);
  const agentOptions = optionsFrom(flags);
  const sourceOf = (from: string): Promise<SuiteSource> => openSource(from, path, agentOptions, printWarning);
  const plan = narrowed(await planOf(text, inputName(path), sourceOf), flags);
  refuseInvalidRequests(plan, options, inputName(path));
  const outline = {
    model,
    about: plan.about,
    cases: plan.cases.length,
    repeats: plan.repeats,
    planned: requestsIn(plan),
  };
  if (flags.dryRun) return report(flags, outline, () => `${planText(plan, model)}. None was sent.`);

  const interrupt = new AbortController();
  setMaxListeners(0, interrupt.signal);
  handleInterrupts(() => interrupt.abort());
  const run = await runPlan(
    plan,
    {
      model: agent.runtime.model,
      options,
      root: plan.root,
      validatorFor,
      isFatal: (error) => error instanceof AccessError,
      signal: interrupt.signal,
      emit(event) {
        if (event.type !== "retry") return;
        progress("");
        printNotices(event);
      },
    },
    flags,
    ({ trials, usage }) => progress(`${trials.length} of ${outline.planned} requests, ${formatCost(usage.cost_usd)}`),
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

function narrowed(plan: EvalPlan, flags: EvalFlags): EvalPlan {
  const refuseUnknown = (wanted: readonly string[] = [], known: string[], what: string): void => {
    const unknown = wanted.find((name) => !known.includes(name));
    if (unknown !== undefined)
      throw new UsageError(`The suite has no ${what} ${unknown}. It has: ${[...new Set(known)].join(", ") || "none"}.`);
  };
  refuseUnknown(
    flags.variants,
    plan.variants.map(({ name }) => name),
    "variant",
  );
  refuseUnknown(
    flags.tags,
    plan.cases.flatMap(({ tags }) => tags),
    "tag",
  );
  const variants = plan.variants.filter(({ name }) => flags.variants?.includes(name) ?? true);
  const cases = plan.cases.filter(({ tags }) => flags.tags?.some((tag) => tags.includes(tag)) ?? true);
  if (variants.length === 0 || cases.length === 0) throw new UsageError("--variants and --tags each need a name.");
  return { ...plan, variants, cases, repeats: flags.repeats ?? plan.repeats };
}

/** A fault in the tools or settings would fail every request alike. */
function refuseInvalidRequests({ variants, cases: [first] }: EvalPlan, options: RequestOptions, name: string): void {
  for (const variant of variants) {
    const body = first && requestFor(variant, first, options);
    const { findings } = audit(JSON.parse(JSON.stringify(body)), { parallel: true, factsOf });
    const lines = findings.flatMap(({ level, place, problem, repair }) =>
      level === "error" ? `  ${place}: ${problem} ${repair}` : [],
    );
    if (lines.length > 0)
      throw new UsageError(`${name}: the API would refuse the requests of ${variant.name}.\n${lines.join("\n")}`);
  }
}

function problemOf(
  { trials, stopped }: Run,
  { variants }: Summary,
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
  if (stopped === "cost") return [`Stopped ${after}: another could pass --max-cost ${flags.maxCost}.`, EXIT.unfinished];
  if (low.length > 0)
    return [`Below --min-score ${flags.minScore}: ${low.map(({ name }) => name).join(", ")}.`, EXIT.fault];
  if (errors.length > 0)
    return [`${formatCount(errors.length, "request")} gave no reply to judge. ${errors.at(-1)?.why}`, EXIT.failure];
  return undefined;
}
