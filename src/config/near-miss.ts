import { editDistance } from "../contract/edit-distance.ts";

/** A sentence that offers the known name most like a wrong one, or nothing if none is close. It opens with a space. */
export function didYouMean(wrong: string, known: readonly string[]): string {
  const typed = fold(wrong).slice(0, 100);
  const [best] = known
    .map((name) => ({ name, cost: costOf(typed, fold(name)) }))
    .filter(({ cost }) => cost <= Math.max(1, Math.floor(typed.length / 3)))
    .sort((a, b) => a.cost - b.cost);
  return best ? ` Did you mean ${best.name}?` : "";
}

const fold = (name: string): string => name.toLowerCase().replace(/[-_ ]/g, "");

function costOf(a: string, b: string): number {
  if (a !== b && Math.min(a.length, b.length) >= 3 && (a.startsWith(b) || b.startsWith(a))) return 1;
  return editDistance(a, b);
}
