import { groupBy } from "../../contract/collections.ts";
import { addUsage, NO_USAGE, promptTokens } from "../../contract/usage.ts";
import type { EvalPlan } from "./plan.ts";
import type { Trial } from "./run.ts";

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

// Repeats of one case tend to agree, so the case is the unit of sampling throughout: each function takes one value
// for each case. An interval then says what to expect of further cases like these.

export interface Estimate {
  readonly mean: number;
  /** This is null when there is only one case. */
  readonly interval: readonly [low: number, high: number] | null;
}

const ALPHA = 0.05;

const meanOf = (values: readonly number[]): number => values.reduce((sum, value) => sum + value, 0) / values.length;

/** Student's interval for a quantity that cannot be negative. */
export function estimateMean(values: readonly number[]): Estimate {
  const mean = meanOf(values);
  if (values.length < 2) return { mean, interval: null };
  const half = criticalT(values.length - 1, ALPHA) * Math.sqrt(varianceOf(values) / values.length);
  return { mean, interval: [Math.max(0, mean - half), mean + half] };
}

/**
 * Wilson's interval at the effective sample size, which lies between the number of cases, when repeats always
 * agree, and the number of trials, when they are as good as new cases. A perfect score still gets a width.
 */
export function estimateRate(rates: readonly number[], trials: number): Estimate {
  const mean = meanOf(rates);
  const cases = rates.length;
  if (cases < 2) return { mean, interval: null };
  const spread = mean * (1 - mean);
  const normal = 1.96;
  // A variance from few cases is uncertain, so Student's t shrinks the effective sample size.
  const effective = ((spread * cases) / varianceOf(rates)) * (normal / criticalT(cases - 1, ALPHA)) ** 2;
  const size = spread === 0 ? cases : Math.max(cases, Math.min(trials, effective));
  const pull = normal ** 2 / size;
  const centre = (mean + pull / 2) / (1 + pull);
  const half = Math.sqrt(spread * pull + pull ** 2 / 4) / (1 + pull);
  return { mean, interval: [mean === 0 ? 0 : centre - half, mean === 1 ? 1 : centre + half] };
}

/**
 * The paired difference between two rates. Two made-up cases join the real ones (one tie, and half a win for each
 * side), so that a few cases which happen to agree do not give an interval of no width.
 */
export function estimateDifference(differences: readonly number[], alpha: number): Estimate {
  const mean = meanOf(differences);
  const cases = differences.length;
  if (cases < 2) return { mean, interval: null };
  const size = cases + 2;
  const centre = (mean * cases) / size;
  const variance = (meanOf(differences.map((it) => it ** 2)) * cases + 1) / size - centre ** 2;
  const half = criticalT(cases - 1, alpha) * Math.sqrt(variance / size);
  return { mean, interval: [Math.max(-1, centre - half), Math.min(1, centre + half)] };
}

/** The t for which Student's distribution has `alpha` in its two tails. */
export function criticalT(freedom: number, alpha: number): number {
  let [low, high] = [0, Math.PI / 2];
  for (let step = 0; step < 50; step++) {
    const middle = (low + high) / 2;
    if (centralMass(middle, freedom) < 1 - alpha) low = middle;
    else high = middle;
  }
  return Math.sqrt(freedom) * Math.tan(low);
}

/** P(|T| < √freedom · tan angle), which is a finite series for whole degrees of freedom. */
function centralMass(angle: number, freedom: number): number {
  const isOdd = freedom % 2 === 1;
  let sum = 0;
  let term = isOdd ? Math.cos(angle) : 1;
  for (let power = isOdd ? 1 : 0; power <= freedom - 2; power += 2) {
    sum += term;
    term *= (Math.cos(angle) ** 2 * (power + 1)) / (power + 2);
  }
  return isOdd ? (2 / Math.PI) * (angle + Math.sin(angle) * sum) : Math.sin(angle) * sum;
}

function varianceOf(values: readonly number[]): number {
  const mean = meanOf(values);
  return values.reduce((sum, value) => sum + (value - mean) ** 2, 0) / (values.length - 1);
}
