// What becomes of a failed request: it is tried again after a wait, or its failure is explained to the user.
import { RequestError, TooLongError, UsageError } from "../contract/errors.ts";
import { proxyFor } from "../network/fetch.ts";
import type { Endpoint } from "./client.ts";
import { AccessError, type Failure, UnreachableError } from "./failures.ts";
import { PROVIDER_FACTS } from "./providers.ts";

const MAX_RETRIES = 6;
/** A server that cannot be reached at all more often has a wrong address than a transient fault. */
const MAX_CONNECTION_RETRIES = 3;
/** The longest wait that a server may ask for. Beyond it, the user is told and can decide what to do. */
const MAX_WAIT_MS = 5 * 60_000;
const RATE_LIMIT_TYPES = ["rate_limit_error", "throttlingException"];
/** The types of Anthropic's errors, and of those that Bedrock sends in the middle of a stream. */
const TRANSIENT_TYPES = [
  ...RATE_LIMIT_TYPES,
  ...["overloaded_error", "api_error", "timeout_error"],
  ...["internalServerException", "serviceUnavailableException", "modelStreamErrorException", "modelTimeoutException"],
];

/** How many milliseconds to wait before trying again, if at all. `attempt` is the one that failed, counted from 1. */
export function retryWait(failure: Failure, attempt: number): number | undefined {
  const maxRetries = failure.kind === "connection" ? MAX_CONNECTION_RETRIES : MAX_RETRIES;
  if (attempt > maxRetries || !isTransient(failure)) return undefined;
  const backoff = Math.min(500 * 2 ** (attempt - 1), 16_000) * (1 - Math.random() / 4);
  const waitMs = Math.round(requestedWait(failure) ?? backoff);
  return waitMs > MAX_WAIT_MS ? undefined : waitMs;
}

export const isRateLimit = ({ status, type = "" }: Failure): boolean =>
  status === 429 || RATE_LIMIT_TYPES.includes(type);

export function isTransient({ kind, cause, status, type = "api_error", headers }: Failure): boolean {
  if (kind !== "api") return kind === "connection" || kind === "broken-stream";
  // The cause counts whatever the status is. llama.cpp answers 500 to an image that its model cannot see.
  if (cause) return false;
  if (status === undefined) return TRANSIENT_TYPES.includes(type);
  const advice = headers?.get("x-should-retry");
  return advice ? advice === "true" : [408, 409, 429].includes(status) || status >= 500;
}

/** The wait in milliseconds that a response asks for with `retry-after-ms`, or `retry-after` in seconds or as a date. */
function requestedWait({ headers }: Failure): number | undefined {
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

/** HTTP dates are in GMT, but the oldest of their three forms does not say so. */
const parseHttpDate = (text: string): number => Date.parse(/:\d\d \d{4}$/.test(text) ? `${text} GMT` : text);

/** Makes the error that the user sees: one line, with the cause and the next step. */
export function explain(failure: Failure, endpoint: Endpoint): Error {
  const { reason } = failure;
  const { credentials, baseUrlVariable } = PROVIDER_FACTS[endpoint.provider];
  switch (failure.kind) {
    case "api":
      return explainAnswer(failure, endpoint);
    case "connection":
      return new UnreachableError(
        `${reason}. Check the network, and ${endpoint.nameOption("baseUrl")} or ${baseUrlVariable}.${proxyAdvice(endpoint)}`,
      );
    case "setup":
      return new AccessError(`${reason}.`);
    case "credentials":
      if (endpoint.provider !== "anthropic") return new UsageError(`${reason}. Check ${credentials}.`);
      return new UsageError(
        reason.startsWith("Could not resolve authentication")
          ? "No API key. Set one with `export ANTHROPIC_API_KEY=sk-ant-...`, or run `parallel-agent demo`, which needs none."
          : `Credentials: ${reason}.`,
      );
    default:
      return new Error(`${reason}.`);
  }
}

function explainAnswer(failure: Failure, endpoint: Endpoint): Error {
  const { reason, status = 0, headers, cause, refused } = failure;
  const { nameOption, provider } = endpoint;
  const { credentials } = PROVIDER_FACTS[provider];
  const id = headers?.get("request-id");
  const answer = `The API answered ${status || "with an error"}: ${reason}`;
  const answered = (Kind: typeof RequestError, advice: string): RequestError =>
    new Kind(`${answer}${id ? ` (request ${id})` : ""}.${advice}`, `${answer}.${advice}`, refused);
  if (cause === "no-funds") return answered(AccessError, " Add credit or raise the spend limit, and try again.");
  if (cause === "blocks") return answered(RequestError, "");
  if (reason.includes("anthropic-workspace-id"))
    return answered(AccessError, " Set ANTHROPIC_WORKSPACE_ID to the id of a workspace that the key may use.");
  if (cause === "too-long") return new TooLongError(reason);
  if (status === 401) return new AccessError(`The API key was refused: ${reason}. Check ${credentials}.`);
  const notFound = `Not found: ${reason}. Check ${nameOption("model")} and ${nameOption("baseUrl")}.`;
  // Bedrock answers 400, where other servers answer 404.
  if (status === 404 || /model identifier is invalid|on-demand throughput isn.t supported/i.test(reason))
    return new AccessError(notFound, notFound, refused);
  if (status >= 300 && status < 400)
    return answered(AccessError, ` Redirects are not followed, so give ${nameOption("baseUrl")} the final address.`);
  const wait = requestedWait(failure) ?? 0;
  if (wait > MAX_WAIT_MS)
    return answered(AccessError, ` It asks for a wait of ${describeWait(wait)}. Try again after that.`);
  // The clouds answer 403 to wrong credentials too. An error without a type may be the proxy's own.
  const advice = provider !== "anthropic" && status === 403 ? ` Check ${credentials}.` : "";
  return answered(status === 403 ? AccessError : RequestError, `${advice}${failure.type ? "" : proxyAdvice(endpoint)}`);
}

/** A proxy on another machine cannot reach a server on this one. */
function proxyAdvice({ client }: Endpoint): string {
  const url = new URL(client.baseURL);
  if (!/^(localhost|127\.[\d.]+|\[::1\])$/.test(url.hostname) || !proxyFor(url)) return "";
  return ` To reach ${url.hostname} without the proxy, add it to NO_PROXY.`;
}

const UNITS = [
  ["day", 86_400_000],
  ["hour", 3_600_000],
  ["minute", 60_000],
] as const;

/** Puts a wait of some minutes or more into words. */
function describeWait(ms: number): string {
  if (ms > 365 * 86_400_000) return "more than a year";
  const [unit, size] = UNITS.find(([, size]) => ms >= 2 * size) ?? UNITS[2];
  return `${Number((ms / size).toFixed(1))} ${unit}s`;
}
