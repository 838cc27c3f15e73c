import { addUsage, NO_USAGE, type Usage } from "../../contract/usage.ts";
import type { EvalPlan, Variant } from "./plan.ts";
import type { Case } from "./suite.ts";
import { type Bench, runTrial, type Trial } from "./trial.ts";

const MAX_ERRORS_IN_A_ROW = 8;

export interface Limits {
  readonly jobs: number;
  readonly maxCost?: number;
}

export interface Run {
  readonly trials: readonly Trial[];
  readonly usage: Usage;
  /** Why some of the planned requests were never sent. */
  readonly stopped?: "cost" | "errors" | "interrupt";
}

export const requestsIn = ({ cases, variants, repeats }: EvalPlan): number => cases.length * variants.length * repeats;

/** Sends every request of the plan. No tool is executed: the first reply is all that is judged. */
export async function runPlan(
  plan: EvalPlan,
  bench: Bench,
  { jobs, maxCost = Infinity }: Limits,
  onTrial: (run: Run) => void,
): Promise<Run> {
  const trials: Trial[] = [];
  const flying = new Set<Promise<void>>();
  let usage = NO_USAGE;
  let dearest = 0;
  let errorsInARow = 0;
  let hasFatalError = false;
  // A request in flight is counted at the price of the dearest so far.
  const canPayFor = (requests: number): boolean => (usage.cost_usd ?? 0) + requests * dearest <= maxCost;
  // The first request of each variant goes alone: it fills the cache, and shows what a request costs.
  const room = (): number => (trials.length < plan.variants.length || (dearest === 0 && maxCost < Infinity) ? 1 : jobs);

  let stopped: Run["stopped"];
  for (const [variant, testCase] of schedule(plan)) {
    while (flying.size > 0 && (flying.size >= room() || !canPayFor(flying.size + 1))) await Promise.race(flying);
    stopped = hasFatalError || errorsInARow >= MAX_ERRORS_IN_A_ROW ? "errors" : canPayFor(1) ? undefined : "cost";
    if (stopped || bench.signal.aborted) break;
    const flight = runTrial(variant, testCase, bench).then((trial) => {
      flying.delete(flight);
      trials.push(trial);
      usage = addUsage(usage, trial.usage);
      dearest = Math.max(dearest, trial.usage.cost_usd ?? 0);
      errorsInARow = trial.outcome === "error" ? errorsInARow + 1 : 0;
      if (trial.fatal) hasFatalError = true;
      onTrial({ trials, usage });
    });
    flying.add(flight);
  }
  await Promise.all(flying);
  return { trials, usage, stopped: bench.signal.aborted ? "interrupt" : stopped };
}

/** The variants take turns on each case, so that a run which stops early has still tried them on the same cases. */
function* schedule({ repeats, cases, variants }: EvalPlan): Generator<[Variant, Case]> {
  for (let repeat = 0; repeat < repeats; repeat++)
    for (const testCase of cases) for (const variant of variants) yield [variant, testCase];
}
