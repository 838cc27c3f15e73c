export type Row = readonly string[];

/** Markdown, with every column but the first `textColumns` aligned to the right. */
export function table(header: Row, rows: readonly Row[], textColumns = 1): string {
  const rule = header.map((_, index) => (index < textColumns ? "---" : "--:"));
  return [header, rule, ...rows].map((cells) => `| ${cells.join(" | ")} |`.replace(/ {2,}/g, " ")).join("\n");
}

export const quantile = (values: readonly number[], share: number): number =>
  values.toSorted((a, b) => a - b)[Math.round(share * (values.length - 1))] ?? Number.NaN;

export const median = (values: readonly number[]): number => quantile(values, 0.5);

export const whole = (value: number): string => Math.round(value).toLocaleString("en-US");
export const milliseconds = (ms: number): string => `${whole(ms)} ms`;
export const seconds = (ms: number, digits = 1): string => `${(ms / 1000).toFixed(digits)} s`;
export const megabytes = (mb: number): string => `${whole(mb)} MB`;

export const wrongOf = (wrong: number, all: number): string => (wrong > 0 ? `**${wrong} of ${all}**` : `0 of ${all}`);

/** A ratio that was measured, and the most that it should be. */
export interface Target {
  readonly label: string;
  readonly ratio: number;
  readonly most: number;
}

export function targetTable(targets: readonly Target[]): string {
  const rows = targets.map(({ label, ratio, most }) => {
    if (Number.isNaN(ratio)) return [label, String(most), "not measured", ""];
    return [label, String(most), ratio.toFixed(2), ratio <= most ? "met" : "**missed**"];
  });
  return table(["Ratio", "At most", "Measured", "Target"], rows);
}

/** What a case gives: its tables, and its rows for the table of targets. */
export interface Report {
  readonly tables: readonly string[];
  readonly targets?: readonly Target[];
}
