import { isOutOfFunds, isTooLong } from "./refusals.ts";
import { MAX_WAIT_MS, requestedWait } from "./retry-after.ts";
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
  const { status, type = "api_error", headers } = failure;
  if (status === undefined) return TRANSIENT_TYPES.includes(type);
  const advice = headers?.get("x-should-retry");
  return advice ? advice === "true" : [408, 409, 429].includes(status) || status >= 500;
}
