import { isOutOfFunds, isTooLong, refusedBlocks } from "./refusals.ts";
import type { Failure } from "./sdk-errors.ts";

export interface Retry {
  readonly reason: string;
  readonly waitMs: number;
  readonly rateLimited: boolean;
}

const MAX_RETRIES = 6;
/** A server that cannot be reached at all more often has a wrong address than a transient fault. */
const MAX_CONNECTION_RETRIES = 3;
const RATE_LIMIT_TYPES = ["rate_limit_error", "throttlingException"];
/** The types of Anthropic's errors, and of those that Bedrock sends in the middle of a stream. */
const TRANSIENT_TYPES = [
  ...RATE_LIMIT_TYPES,
  ...["overloaded_error", "api_error", "timeout_error"],
  ...["internalServerException", "serviceUnavailableException", "modelStreamErrorException", "modelTimeoutException"],
];

/** Decides whether and when to try again. `attempt` is the number of the attempt that failed, counted from 1. */
export function planRetry(failure: Failure, attempt: number): Retry | undefined {
  const maxRetries = failure.kind === "connection" ? MAX_CONNECTION_RETRIES : MAX_RETRIES;
  if (attempt > maxRetries || !isTransient(failure)) return undefined;
  const answer = failure.kind === "api" ? failure : undefined;
  const backoff = Math.min(500 * 2 ** (attempt - 1), 16_000) * (1 - Math.random() / 4);
  const waitMs = Math.round(requestedWait(answer?.headers) ?? backoff);
  if (waitMs > MAX_WAIT_MS) return undefined;
  return {
    reason: failure.reason,
    waitMs,
    rateLimited: answer?.status === 429 || RATE_LIMIT_TYPES.includes(answer?.type ?? ""),
  };
}

export function isTransient(failure: Failure): boolean {
  if (failure.kind !== "api") return failure.kind === "connection" || failure.kind === "broken-stream";
  if (isOutOfFunds(failure) || isTooLong(failure)) return false;
  // llama.cpp answers 500 to an image that its model cannot see.
  if ((refusedBlocks(failure)?.kind ?? "unknown") !== "unknown") return false;
  const { status, type = "api_error", headers } = failure;
  if (status === undefined) return TRANSIENT_TYPES.includes(type);
  const advice = headers?.get("x-should-retry");
  return advice ? advice === "true" : [408, 409, 429].includes(status) || status >= 500;
}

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
