// Decides which failed requests are tried again, and recognises the errors that waiting does not cure. Few servers give
// those a code, and gateways change their status, so most of them can be told only by the server's words.
import type { BlockPosition, RefusedBlocks } from "../contract/errors.ts";
import type { ApiFailure, Failure } from "./failures.ts";

const TOO_LONG_CODES = [
  "exceed_context_size_error",
  "context_length_exceeded",
  "request_too_large",
  "request_json_values_limit_exceeded",
];
/** The words of Anthropic and Bedrock, of vLLM and OpenRouter, and of llama.cpp. */
const TOO_LONG = /(prompt|input) is too long|maximum (context|model) length|exceeds the available context size/i;
const MENTIONS_WINDOW = /context (limit|window)/i;
/** Too many images count as too long a history because they have the same cure: a summary holds no images. */
const TOO_MUCH_MEDIA = /\bimages?\b.*(exceed|too many|max)|too (many|much) (images|media)|maximum of \d+ PDF pages/i;

export function isTooLong(failure: ApiFailure): boolean {
  const { status, reason } = failure;
  if (status === 413 || hasCode(failure, TOO_LONG_CODES) || TOO_LONG.test(reason)) return true;
  return status === 400 && (MENTIONS_WINDOW.test(reason) || TOO_MUCH_MEDIA.test(reason));
}

const NO_FUNDS_CODES = [
  "enforced_spend_limit_reached",
  "contract_spend_limit_reached",
  "billing_error",
  "budget_exceeded",
  "insufficient_quota",
];
const NO_FUNDS =
  /credit balance is too low|specified (workspace )?API usage limits|insufficient (balance|credits)|budget has been exceeded/i;

/** A spend limit or an empty balance may come with the status of a rate limit, or of a fault in one request. */
export function isOutOfFunds(failure: ApiFailure): boolean {
  return failure.status === 402 || hasCode(failure, NO_FUNDS_CODES) || NO_FUNDS.test(failure.reason);
}

/** Bedrock answers 400, where other servers answer 404. */
export function isNotFound({ status, reason }: ApiFailure): boolean {
  return status === 404 || /model identifier is invalid|on-demand throughput isn.t supported/i.test(reason);
}

const hasCode = ({ type, code }: ApiFailure, codes: readonly string[]): boolean =>
  codes.some((known) => known === type || known === code);

const KINDS_BY_CODE = new Map<string | undefined, RefusedBlocks["kind"]>([
  ["document_text_limit_exceeded", "document"],
  ["image_dimensions_too_large", "image"],
  ["media_processing_failed", "media"],
  ["media_download_failed", "media"],
]);

const KINDS_BY_WORDS: readonly (readonly [RefusedBlocks["kind"], RegExp])[] = [
  ["thinking", /signature.*thinking|thinking.*(signature|cannot be modified)|invalid .?data.? in .?redacted_thinking/i],
  ["document", /\.(pdf|document)\.source\b|could not process pdf|the pdf specified/i],
  ["image", /\.image\.source\b|could not process image/i],
  // A model without vision, in the words of llama.cpp, OpenRouter and vLLM.
  ["image", /image input is not supported|support image input|not a multimodal model|at most 0 image/i],
];

/**
 * Says which blocks of the request the server cannot use. The error's code decides where there is one. An error that
 * blames the request without saying what in it is `unknown`, since every gateway has words of its own.
 */
export function refusedBlocks(failure: ApiFailure): RefusedBlocks | undefined {
  const { status, code, reason, paths = [] } = failure;
  if (isOutOfFunds(failure)) return undefined;
  const positions = (paths.length > 0 ? paths : [reason]).flatMap(positionIn);
  const kind = KINDS_BY_CODE.get(code) ?? KINDS_BY_WORDS.find(([, words]) => words.test(reason))?.[0];
  if (kind) return { kind, positions, reason };
  const blamesRequest =
    [400, 403, 415, 422].includes(status ?? 0) ||
    ([404, 500, 501].includes(status ?? 0) && /image|vision|multimodal|pdf/i.test(reason));
  if (!blamesRequest || isTooLong(failure)) return undefined;
  return { kind: positions.length > 0 && status === 400 ? "other" : "unknown", positions, reason };
}

/** Reads a path such as `messages.2.content.0.tool_result.content.1`. */
function positionIn(text: string): BlockPosition[] {
  const found = /messages\.(\d+)(?:\.content\.(\d+)(?:(?:\.tool_result)?\.content\.(\d+))?)?/.exec(text) ?? [];
  const [message, block, part] = found.slice(1).map((index) => (index ? Number(index) : undefined));
  return message === undefined ? [] : [{ message, block, part }];
}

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
