import type { Call } from "../../contract/call.ts";
import { messageOf, UsageError } from "../../contract/errors.ts";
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
import { AccessError, RequestError } from "../../model/failures.ts";
import { type JudgeContext, judge } from "./judge.ts";
import type { Variant } from "./plan.ts";
import type { Case } from "./suite.ts";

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
export async function runTrial(variant: Variant, testCase: Case, context: TrialContext): Promise<Trial> {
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
