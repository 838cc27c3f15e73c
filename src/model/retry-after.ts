/** The longest wait that a server may ask for. Beyond it, the user is told and can decide what to do. */
export const MAX_WAIT_MS = 5 * 60_000;

const UNITS = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
] as const;

/** The wait in milliseconds that a response asks for with `retry-after-ms`, or `retry-after` in seconds or as a date. */
export function requestedWait(headers: Pick<Headers, "get"> | undefined): number | undefined {
  const after = headers?.get("retry-after") ?? "";
  // A date is measured against the server's own clock, because ours may be wrong.
  const now = parseHttpDate(headers?.get("date") ?? "") || Date.now();
  const waits = [
    Number.parseFloat(headers?.get("retry-after-ms") ?? ""),
    Number(after || Number.NaN) * 1000,
    parseHttpDate(after) - now,
  ];
  return waits.find((ms) => ms >= 0);
}

/** Puts a wait of some minutes or more into words. */
export function describeWait(ms: number): string {
  if (ms > 365 * 86_400_000) return "more than a year";
  const [unit, size] = UNITS.find(([, size]) => ms >= 2 * size) ?? UNITS[2];
  return `${Number((ms / size).toFixed(1))} ${unit}s`;
}

/** HTTP dates are in GMT, but the oldest of their three forms does not say so. */
const parseHttpDate = (text: string): number => Date.parse(/:\d\d \d{4}$/.test(text) ? `${text} GMT` : text);
