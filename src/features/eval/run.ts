import { addUsage, NO_USAGE, type Usage } from "../../contract/usage.ts";
import type { EvalPlan, Variant } from "./plan.ts";
import type { Case } from "./suite.ts";
import { runTrial, type Trial, type TrialContext } from "./trial.ts";

const MAX_ERRORS_IN_A_ROW = 8;

export interface EvalLimits {
  readonly jobs: number;
  readonly maxCost?: number;
}

export interface EvalRun {
  readonly trials: readonly Trial[];
  readonly usage: Usage;
  /** Why some of the planned requests were never sent. */
  readonly stopped?: "cost" | "errors" | "interrupt";
}

export const requestsIn = ({ cases, variants, repeats }: EvalPlan): number => cases.length * variants.length * repeats;

/** Sends every request of the plan. No tool is executed: the first reply is all that is judged. */
export async function runPlan(
  plan: EvalPlan,
  context: TrialContext,
  { jobs, maxCost = Infinity }: EvalLimits,
  onTrial: (run: EvalRun) => void,
): Promise<EvalRun> {
  const trials: Trial[] = [];
  const inFlight = new Set<Promise<void>>();
  let usage = NO_USAGE;
  let highestCost = 0;
  let errorsInARow = 0;
  let hasFatalError = false;
  // Each request in flight is assumed to cost as much as the most expensive one so far.
  const canPayFor = (requests: number): boolean => (usage.cost_usd ?? 0) + requests * highestCost <= maxCost;
  // The first request of each variant goes alone: it fills the cache, and shows what a request costs.
  const maxInFlight = (): number =>
    trials.length < plan.variants.length || (highestCost === 0 && maxCost < Infinity) ? 1 : jobs;

  let stopped: EvalRun["stopped"];
  for (const [variant, testCase] of schedule(plan)) {
    while (inFlight.size > 0 && (inFlight.size >= maxInFlight() || !canPayFor(inFlight.size + 1)))
      await Promise.race(inFlight);
    stopped = hasFatalError || errorsInARow >= MAX_ERRORS_IN_A_ROW ? "errors" : canPayFor(1) ? undefined : "cost";
    if (stopped || context.signal.aborted) break;
    const request = runTrial(variant, testCase, context).then((trial) => {
      inFlight.delete(request);
      trials.push(trial);
      usage = addUsage(usage, trial.usage);
      highestCost = Math.max(highestCost, trial.usage.cost_usd ?? 0);
      errorsInARow = trial.outcome === "error" ? errorsInARow + 1 : 0;
      if (trial.fatal) hasFatalError = true;
      onTrial({ trials, usage });
    });
    inFlight.add(request);
  }
  await Promise.all(inFlight);
  return { trials, usage, stopped: context.signal.aborted ? "interrupt" : stopped };
}

/** The variants alternate on each case, so that a run which stops early has tried them all on the same cases. */
function* schedule({ repeats, cases, variants }: EvalPlan): Generator<[Variant, Case]> {
  for (let repeat = 0; repeat < repeats; repeat++)
    for (const testCase of cases) for (const variant of variants) yield [variant, testCase];
}
