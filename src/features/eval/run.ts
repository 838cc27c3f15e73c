import type { Call } from "../../contract/call.ts";
import { messageOf, RequestError, UsageError } from "../../contract/errors.ts";
import {
  callsIn,
  isComplete,
  type Model,
  type ReplyWatcher,
  type RequestBody,
  type RequestOptions,
  textIn,
} from "../../contract/model.ts";
import { addUsage, NO_USAGE, type Usage } from "../../contract/usage.ts";
import { AccessError } from "../../model/failures.ts";
import { type JudgeContext, judge } from "./judge.ts";
import type { Case, EvalPlan, Variant } from "./plan.ts";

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

/** One request and its reply. An `error` says nothing about the model's choice, and counts in no score. */
export interface Trial {
  readonly variant: string;
  readonly case: string;
  readonly outcome: "right" | "wrong" | "error";
  readonly why?: string;
  /** Every later request would meet the same error, so the run stops. */
  readonly fatal?: true;
  readonly calls: readonly Pick<Call, "name" | "input">[];
  readonly usage: Usage;
}

export interface TrialContext extends Pick<ReplyWatcher, "signal" | "emit">, Omit<JudgeContext, "tools"> {
  readonly model: Model;
  readonly options: RequestOptions;
}

/** Rejects only with a usage error, such as a missing key, which every other trial would meet too. */
async function runTrial(variant: Variant, testCase: Case, context: TrialContext): Promise<Trial> {
  const { model, options, signal, emit } = context;
  let usage = NO_USAGE;
  const spend = async (more: Usage): Promise<void> => {
    usage = addUsage(usage, more);
  };
  const trial = (outcome: Trial["outcome"], why?: string, calls: Call[] = []): Trial => ({
    variant: variant.name,
    case: testCase.name,
    outcome,
    why,
    calls: calls.map(({ name, input }) => ({ name, input })),
    usage,
  });
  try {
    const reply = await model.send(requestFor(variant, testCase, options), { signal, emit, onAbandon: spend });
    await spend(reply.usage);
    if (reply.stopReason === "refusal") return trial("wrong", "the model refused");
    // The calls of a reply that was cut are not all that the model meant to make.
    if (!isComplete(reply.stopReason)) return trial("error", `The reply stopped with ${reply.stopReason}.`);
    const calls = callsIn(reply.content);
    // An empty reply would otherwise pass every case that expects no call or only forbids some.
    if (calls.length === 0 && (reply.stopReason === "tool_use" || !textIn(reply.content).trim()))
      return trial("error", `The reply stopped with ${reply.stopReason}, but held no call and no answer.`);
    const why = judge(testCase, calls, { ...context, tools: variant.tools });
    return trial(why ? "wrong" : "right", why, calls);
  } catch (error) {
    if (error instanceof UsageError) throw error;
    const message = error instanceof RequestError ? error.withoutRequestId : messageOf(error);
    const why = signal.aborted ? "Interrupted." : message;
    return { ...trial("error", why), ...(error instanceof AccessError && { fatal: true }) };
  }
}

/** Builds a trial's request, with a cache mark after the part that all of a variant's requests share. */
export function requestFor({ system, tools }: Variant, { prompt }: Case, options: RequestOptions): RequestBody {
  const cache_control = { type: "ephemeral" } as const;
  const messages = [{ role: "user", content: prompt } as const];
  if (system) return { ...options, system: [{ type: "text", text: system, cache_control }], tools, messages };
  const marked = tools.map((tool, index) => (index === tools.length - 1 ? { ...tool, cache_control } : tool));
  return { ...options, tools: marked, messages };
}
