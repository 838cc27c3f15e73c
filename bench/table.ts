export interface Figure {
  readonly label: string;
  readonly value: number;
  readonly unit: string;
}

export const quantile = (values: readonly number[], share: number): number =>
  values.toSorted((a, b) => a - b)[Math.round(share * (values.length - 1))] ?? Number.NaN;

export const median = (values: readonly number[]): number => quantile(values, 0.5);

export function printRow(...cells: string[]): void {
  console.log(`| ${cells.join(" | ")} |`);
}

export function printHeader(...cells: string[]): void {
  console.log();
  printRow(...cells);
  printRow(...cells.map(() => "---"));
}

export const formatNumber = (value: number): string => String(Number(value.toFixed(value < 200 ? 1 : 0)));

/** A median with its ratio to the first column's, or a count of wrong results, or both. */
export function cellsOf(columns: readonly (readonly (number | boolean)[])[]): string[] {
  const medians = columns.map((marks) => median(marks.filter((mark) => typeof mark === "number")));
  return columns.map((marks, index) => {
    const [value = Number.NaN, ours = Number.NaN] = [medians[index], medians[0]];
    const wrong = marks.filter((mark) => mark === false).length;
    const verdict = wrong > 0 ? `**${wrong} of ${marks.length} wrong**` : `0 of ${marks.length} wrong`;
    if (Number.isNaN(value)) return verdict;
    return `${formatNumber(value)}${index > 0 ? ` (${(value / ours).toFixed(2)}×)` : ""}${wrong > 0 ? `, ${verdict}` : ""}`;
  });
}
