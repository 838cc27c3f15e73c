import { groupBy } from "../../contract/group-by.ts";
import { addUsage, NO_USAGE, promptTokens } from "../../contract/usage.ts";
import type { EvalPlan } from "./plan.ts";
import type { Trial } from "./run.ts";
import { ALPHA, type Estimate, estimateDifference, estimateMean, estimateRate, meanOf } from "./statistics.ts";

/** Each estimate is a mean over cases, and null when no reply gave a figure. */
export interface VariantSummary {
  readonly name: string;
  readonly right: number;
  readonly wrong: number;
  readonly errors: number;
  readonly score: Estimate | null;
  readonly tags: Readonly<Record<string, Estimate | null>>;
  /** This counts only the replies that had calls. */
  readonly calls_per_reply: Estimate | null;
  readonly input_tokens: Estimate | null;
  readonly output_tokens: Estimate | null;
  readonly cost_usd: Estimate | null;
  readonly total_cost_usd: number | null;
  readonly cases: readonly { name: string; right: number; wrong: number; reasons: string[] }[];
}

export interface Comparison {
  readonly a: string;
  readonly b: string;
  /** How many cases have a judged reply under both. */
  readonly cases: number;
  /** The score of `b` minus the score of `a`. */
  readonly difference: Estimate | null;
  /** Null when they are too close to call. */
  readonly better: string | null;
}

export interface EvalSummary {
  readonly variants: readonly VariantSummary[];
  readonly comparisons: readonly Comparison[];
}

export function summarise(plan: EvalPlan, trials: readonly Trial[]): EvalSummary {
  const byVariant = groupBy(trials, ({ variant }) => variant);
  const variants = plan.variants.map(({ name }) => summariseVariant(name, plan, byVariant.get(name) ?? []));
  const pairs = variants.flatMap((a, index) => variants.slice(index + 1).map((b) => ({ a, b })));
  // Alpha is divided among the pairs (Bonferroni), because each pair is another chance of a false difference.
  return { variants, comparisons: pairs.map(({ a, b }) => compare(a, b, ALPHA / pairs.length)) };
}

function summariseVariant(name: string, plan: EvalPlan, trials: readonly Trial[]): VariantSummary {
  const byCase = new Map(plan.cases.map((testCase): [string, Trial[]] => [testCase.name, []]));
  for (const trial of trials) if (trial.outcome !== "error") byCase.get(trial.case)?.push(trial);
  const groups = [...byCase.values()];
  const tagged = (tag: string): Trial[][] =>
    plan.cases.filter(({ tags }) => tags.includes(tag)).map((it) => byCase.get(it.name) ?? []);
  const tags = [...new Set(plan.cases.flatMap((it) => it.tags))].sort();
  return {
    name,
    right: count(trials, "right"),
    wrong: count(trials, "wrong"),
    errors: count(trials, "error"),
    score: scoreOf(groups),
    tags: Object.fromEntries(tags.map((tag) => [tag, scoreOf(tagged(tag))])),
    calls_per_reply: averageOf(groups, ({ calls }) => calls.length || null),
    input_tokens: averageOf(groups, ({ usage }) => promptTokens(usage)),
    output_tokens: averageOf(groups, ({ usage }) => usage.output_tokens),
    cost_usd: trials.some(({ usage }) => usage.cost_usd === null)
      ? null
      : averageOf(groups, ({ usage }) => usage.cost_usd),
    total_cost_usd: trials.map(({ usage }) => usage).reduce(addUsage, NO_USAGE).cost_usd,
    cases: Array.from(byCase, ([caseName, group]) => ({
      name: caseName,
      right: count(group, "right"),
      wrong: count(group, "wrong"),
      reasons: [...new Set(group.flatMap(({ why }) => why ?? []))],
    })),
  };
}

function compare(a: VariantSummary, b: VariantSummary, alpha: number): Comparison {
  const ratesOf = ({ cases }: VariantSummary): number[] => cases.map(({ right, wrong }) => right / (right + wrong));
  const before = ratesOf(a);
  const differences = ratesOf(b)
    .map((rate, index) => rate - Number(before[index]))
    .filter(Number.isFinite);
  const difference = differences.length > 0 ? estimateDifference(differences, alpha) : null;
  const [low, high] = difference?.interval ?? [0, 0];
  return {
    a: a.name,
    b: b.name,
    cases: differences.length,
    difference,
    better: low > 0 ? b.name : high < 0 ? a.name : null,
  };
}

const count = (trials: readonly Trial[], outcome: Trial["outcome"]): number =>
  trials.filter((trial) => trial.outcome === outcome).length;

function scoreOf(groups: readonly Trial[][]): Estimate | null {
  const rates = groups.filter((group) => group.length > 0).map((group) => count(group, "right") / group.length);
  return rates.length > 0 ? estimateRate(rates, groups.flat().length) : null;
}

function averageOf(groups: readonly Trial[][], figure: (trial: Trial) => number | null): Estimate | null {
  const figures = groups
    .map((group) => group.flatMap((trial) => figure(trial) ?? []))
    .filter(({ length }) => length > 0);
  return figures.length > 0 ? estimateMean(figures.map(meanOf)) : null;
}
