// Repeats of one case tend to agree, so the case is the unit of sampling throughout: each function takes one value
// for each case. An interval then says what to expect of further cases like these.

export interface Estimate {
  readonly mean: number;
  /** This is null when there is only one case. */
  readonly interval: readonly [low: number, high: number] | null;
}

export const ALPHA = 0.05;

export const meanOf = (values: readonly number[]): number =>
  values.reduce((sum, value) => sum + value, 0) / values.length;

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
