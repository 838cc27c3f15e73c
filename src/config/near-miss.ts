import { editDistance } from "../contract/text.ts";

/** Returns " Did you mean NAME?", with its leading space, or "" if no known name is close. */
export function didYouMean(wrong: string, known: readonly string[]): string {
  const name = closestName(wrong, known);
  return name === undefined ? "" : ` Did you mean ${name}?`;
}

export function closestName(wrong: string, known: readonly string[]): string | undefined {
  const typed = normalize(wrong).slice(0, 100);
  const [best] = known
    .map((name) => ({ name, cost: costOf(typed, normalize(name)) }))
    .filter(({ cost }) => cost <= Math.max(1, Math.floor(typed.length / 3)))
    .sort((a, b) => a.cost - b.cost);
  return best?.name;
}

const normalize = (name: string): string => name.toLowerCase().replace(/[-_ ]/g, "");

function costOf(a: string, b: string): number {
  if (a !== b && Math.min(a.length, b.length) >= 3 && (a.startsWith(b) || b.startsWith(a))) return 1;
  return editDistance(a, b);
}
