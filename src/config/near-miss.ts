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
  // Edit distance, in which swapping two neighbours is one edit.
  const rows = [Array.from({ length: b.length + 1 }, (_, index) => index)];
  const at = (row: number, column: number): number => rows[row]?.[column] ?? Infinity;
  for (let i = 1; i <= a.length; i++) {
    const row = [i];
    rows.push(row);
    for (let j = 1; j <= b.length; j++) {
      const swapped = a[i - 1] === b[j - 2] && a[i - 2] === b[j - 1] ? at(i - 2, j - 2) + 1 : Infinity;
      row.push(Math.min(at(i - 1, j) + 1, at(i, j - 1) + 1, at(i - 1, j - 1) + Number(a[i - 1] !== b[j - 1]), swapped));
    }
  }
  return at(a.length, b.length);
}
