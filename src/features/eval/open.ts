import accessSuite from "../../../fixtures/eval/access.yaml" with { type: "text" };
import builtInSuite from "../../../fixtures/eval/built-in.yaml" with { type: "text" };
import type { AgentOptions } from "../../agent/options.ts";
import { UsageError } from "../../contract/errors.ts";
import type { Warn } from "../../contract/event.ts";
import type { RequestOptions } from "../../contract/model.ts";
import { inputName, readInput } from "../../workspace/input.ts";
import { audit } from "../check/audit.ts";
import { type EvalPlan, planEval } from "./plan.ts";
import { requestFor } from "./run.ts";
import { openSuiteBase } from "./suite.ts";

const MAX_SUITE_MB = 2;

/** These suites come with the program, and are run by name. */
const SHIPPED_SUITES = new Map([
  ["built-in", builtInSuite],
  ["access", accessSuite],
]);

/** These options choose the part of a suite to run. */
export interface EvalOptions {
  readonly repeats?: number;
  readonly variants?: readonly string[];
  readonly tags?: readonly string[];
}

export const readSuite = async (path: string): Promise<string> =>
  SHIPPED_SUITES.get(path) ?? readInput(path, MAX_SUITE_MB);

/** Plans a suite's requests, and throws if the API would refuse them. It sends nothing. */
export async function openPlan(
  { path, text }: { path: string; text: string },
  wanted: EvalOptions,
  { agent, request, warn }: { agent: AgentOptions; request: RequestOptions; warn: Warn },
): Promise<EvalPlan> {
  const plan = narrowed(
    await planEval(text, inputName(path), (from) => openSuiteBase(from, path, agent, warn)),
    wanted,
  );
  refuseInvalidRequests(plan, request, inputName(path));
  return plan;
}

function narrowed(plan: EvalPlan, wanted: EvalOptions): EvalPlan {
  const refuseUnknown = (names: readonly string[] = [], known: string[], what: string): void => {
    const unknown = names.find((name) => !known.includes(name));
    if (unknown !== undefined)
      throw new UsageError(`The suite has no ${what} ${unknown}. It has: ${[...new Set(known)].join(", ") || "none"}.`);
  };
  const [variantNames, tagNames] = [plan.variants.map(({ name }) => name), plan.cases.flatMap(({ tags }) => tags)];
  refuseUnknown(wanted.variants, variantNames, "variant");
  refuseUnknown(wanted.tags, tagNames, "tag");
  const variants = plan.variants.filter(({ name }) => wanted.variants?.includes(name) ?? true);
  const cases = plan.cases.filter(({ tags }) => wanted.tags?.some((tag) => tags.includes(tag)) ?? true);
  if (variants.length === 0 || cases.length === 0)
    throw new UsageError("--variants and --tags each need at least one name.");
  return { ...plan, variants, cases, repeats: wanted.repeats ?? plan.repeats };
}

/** Audits one request of each variant, because a fault in the tools or settings would fail them all. */
function refuseInvalidRequests({ variants, cases: [first] }: EvalPlan, options: RequestOptions, name: string): void {
  for (const variant of variants) {
    const body = first && requestFor(variant, first, options);
    const { findings } = audit(JSON.parse(JSON.stringify(body)), { parallel: true });
    const lines = findings.flatMap(({ level, place, problem, repair }) =>
      level === "error" ? `  ${place}: ${problem} ${repair}` : [],
    );
    if (lines.length > 0)
      throw new UsageError(`${name}: the API would refuse the requests of ${variant.name}.\n${lines.join("\n")}`);
  }
}
