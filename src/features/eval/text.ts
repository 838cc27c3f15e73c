import { formatCost } from "../../contract/usage.ts";
import { alignColumns } from "../../terminal/text/columns.ts";
import { formatCount } from "../../terminal/text/format.ts";
import { visibleLine, visibleLines } from "../../terminal/text/visible.ts";
import type { EvalPlan } from "./plan.ts";
import { type EvalRun, requestsIn } from "./run.ts";
import type { Comparison, Estimate, EvalSummary, VariantSummary } from "./summary.ts";

const MAX_REASONS = 2;

export function planText(plan: EvalPlan, model: string): string {
  const { cases, variants, repeats } = plan;
  const factors = [
    formatCount(cases.length, "case"),
    formatCount(variants.length, "variant"),
    formatCount(repeats, "repeat"),
  ];
  return visibleLine(`${factors.join(" × ")} = ${formatCount(requestsIn(plan), "request")} to ${model}`);
}

export function summaryText(
  plan: EvalPlan,
  model: string,
  run: EvalRun,
  { variants, comparisons }: EvalSummary,
): string {
  const errors = run.trials.flatMap(({ outcome, why }) => (outcome === "error" ? `  ${why}` : []));
  const sections = [
    [planText(plan, model), ...(plan.about?.trim().split("\n") ?? [])],
    ...variants.map(variantLines),
    comparisons.map(comparisonLine),
    errors.length > 0
      ? [`${formatCount(errors.length, "error")}, left out of the scores:`, ...[...new Set(errors)].slice(0, 5)]
      : [],
    [
      `Sent ${formatCount(run.trials.length, "request")}. Cost: ${formatCost(run.usage.cost_usd)}. No tool was executed.`,
      "Figures are means over cases, with 95% intervals. More cases narrow them; more repeats do little.",
    ],
  ];
  return sections
    .filter(({ length }) => length > 0)
    .map(visibleLines)
    .join("\n\n");
}

function variantLines(variant: VariantSummary): string[] {
  const { right, wrong, errors } = variant;
  const whole = (value: number): string => value.toFixed(0);
  const rows = [
    [
      "Right choices",
      `${shown(variant.score, percent)}, ${right} of ${right + wrong}${errors > 0 ? `, and ${formatCount(errors, "error")}` : ""}`,
    ],
    ...Object.entries(variant.tags).map(([tag, score]) => [`  ${tag}`, shown(score, percent)]),
    ["Calls per reply", shown(variant.calls_per_reply, (value) => value.toFixed(1))],
    ["Input tokens", shown(variant.input_tokens, whole)],
    ["Output tokens", shown(variant.output_tokens, whole)],
    [
      "Cost per reply",
      variant.total_cost_usd === null
        ? "unknown"
        : `${shown(variant.cost_usd, formatCost)}, ${formatCost(variant.total_cost_usd)} in all`,
    ],
  ];
  const failures = variant.cases
    .filter((it) => it.wrong > 0)
    .flatMap((it) => [
      `  ✗ ${it.name}: ${it.wrong} of ${it.right + it.wrong} wrong`,
      ...it.reasons.slice(0, MAX_REASONS).map((why) => `      ${why}`),
    ]);
  return [variant.name, ...alignColumns(rows).map((line) => `  ${line}`), ...failures];
}

function comparisonLine({ a, b, cases, difference, better }: Comparison): string {
  const points = (value: number): string => `${Math.round(value * 100) > 0 ? "+" : ""}${Math.round(value * 100)}`;
  if (!difference) return `${b} against ${a}: no case was judged under both.`;
  const verdict = better === null ? "too close to call" : `${better} is better`;
  return `${b} against ${a}: ${verdict}. Difference in points: ${shown(difference, points)}, over ${formatCount(cases, "case")}.`;
}

/** A rate is rounded to 100% or 0% only when it is exactly that. */
const percent = (rate: number): string =>
  `${rate % 1 === 0 ? rate * 100 : Math.min(99, Math.max(1, Math.round(rate * 100)))}%`;

function shown(estimate: Estimate | null, format: (value: number) => string): string {
  if (!estimate) return "none";
  return `${format(estimate.mean)} (${estimate.interval?.map(format).join(" to ") ?? "one case, so no interval"})`;
}
