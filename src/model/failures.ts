import {
  AnthropicError,
  APIConnectionError,
  APIConnectionTimeoutError,
  APIError,
  CredentialsError,
} from "@anthropic-ai/sdk/core/error";
import { messageOf, TooLongError, UsageError } from "../contract/errors.ts";
import { describeWait, MAX_WAIT_MS, requestedWait } from "./retry-after.ts";

export interface Retry {
  readonly reason: string;
  readonly waitMs: number;
  readonly rateLimited: boolean;
}

/** The key, the account or the model is at fault, so any other request would fail in the same way. */
export class AccessError extends Error {}

/** No connection could be made. */
export class UnreachableError extends Error {}

const MAX_RETRIES = 6;
/** A server that cannot be reached at all is more often a wrong address than a passing fault. */
const MAX_CONNECTION_RETRIES = 3;
export const PASSING_TYPES = ["overloaded_error", "api_error", "rate_limit_error", "timeout_error"];

/** Whether and when to try again after the attempt with this number, counted from 1, has failed. */
export function retryAfter(error: unknown, attempt: number): Retry | undefined {
  const most = error instanceof APIConnectionError ? MAX_CONNECTION_RETRIES : MAX_RETRIES;
  if (attempt > most || !mayPass(error) || excessiveWait(error)) return undefined;
  const backoff = Math.min(500 * 2 ** (attempt - 1), 16_000) * (1 - Math.random() / 4);
  const asked = error instanceof APIError ? requestedWait(error.headers) : undefined;
  const rateLimited = error instanceof APIError && (error.status === 429 || error.type === "rate_limit_error");
  return { reason: reasonOf(error), waitMs: Math.round(asked ?? backoff), rateLimited };
}

/** The error as the user should see it: one line, with the cause and the next step. */
export function explain(error: unknown): Error {
  const reason = reasonOf(error);
  if (error instanceof CredentialsError) {
    if (!reason.startsWith("Could not resolve authentication")) return new UsageError(`Credentials: ${reason}.`);
    return new UsageError(
      "No API key. Set one with `export ANTHROPIC_API_KEY=sk-ant-...`, or run `parallel-agent demo`, which needs none.",
    );
  }
  if (error instanceof APIConnectionError)
    return new UnreachableError(`${reason}. Check the network, and --base-url or ANTHROPIC_BASE_URL.`);
  if (!(error instanceof APIError)) return new Error(`${reason}.`);
  // Images that the API refuses are cured like any long history: a summary holds none.
  if (
    error.status === 413 ||
    (error.status === 400 &&
      /prompt is too long|context (limit|window)|\bimages?\b.*(exceed|too many|max)|too (many|much) (images|media)|could not process image/i.test(
        reason,
      ))
  ) {
    return new TooLongError(reason);
  }
  const id = error.requestID ? ` (request ${error.requestID})` : "";
  if (error.status === 401) return new AccessError(`The API key was refused: ${reason}. Check ANTHROPIC_API_KEY.`);
  if (error.status === 404) return new AccessError(`Not found: ${reason}. Check --model and --base-url.`);
  const message = `The API answered ${error.status ?? "with an error"}: ${reason}${id}.`;
  const wait = excessiveWait(error);
  if (wait) return new AccessError(`${message} It asks for a wait of ${describeWait(wait)}. Try again after that.`);
  const isBarred = error.status === 402 || error.status === 403 || error.errorCode === "enforced_spend_limit_reached";
  return isBarred ? new AccessError(message) : new Error(message);
}

function mayPass(error: unknown): boolean {
  if (error instanceof APIConnectionError) return true;
  // What is not the SDK's came from reading the stream: a reset, an early end, an event that is not JSON.
  if (!(error instanceof APIError)) return !(error instanceof AnthropicError);
  if (error.errorCode === "enforced_spend_limit_reached") return false;
  if (error.status === undefined) return PASSING_TYPES.includes(error.type ?? "api_error");
  const advice = error.headers?.get("x-should-retry");
  return advice ? advice === "true" : [408, 409, 429].includes(error.status) || error.status >= 500;
}

/** The wait that the server asks for, if it is longer than the agent waits by itself. */
function excessiveWait(error: unknown): number | undefined {
  const wait = error instanceof APIError ? requestedWait(error.headers) : undefined;
  return wait !== undefined && wait > MAX_WAIT_MS ? wait : undefined;
}

function reasonOf(error: unknown): string {
  if (error instanceof APIConnectionTimeoutError) return "The server went silent";
  const text = error instanceof APIError ? (error.apiMessage ?? error.message) : messageOf(error);
  return text.replace(/\s+/g, " ").slice(0, 600).replace(/\.$/, "");
}
