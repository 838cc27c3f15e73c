// Finds out why a request failed. Few servers give an error a code, and gateways change its status, so most causes can
// be told only by the server's words.
import {
  type BlockPosition,
  codeOf,
  messageOf,
  type RefusedBlocks,
  RequestError,
  UsageError,
} from "../contract/errors.ts";
import { fieldsOf, isRecord, listOf } from "../contract/json.ts";
import { causesOf, describeFault, isCertificateFault, NetworkError } from "../network/fetch.ts";

/** The stream ended early or made no sense. Another attempt may go better. */
export class BrokenStreamError extends Error {}

/** The key, the account or the model is at fault, so any other request would fail in the same way. */
export class AccessError extends RequestError {}

/** No connection could be made. */
export class UnreachableError extends Error {}

export interface Failure {
  /**
   * `api` is an error that the server sent, as a response, as an event of a stream, or as a result of a Message Batch.
   * Only that kind has more than a `reason`. `setup` is a fault of the machine's settings, such as an untrusted
   * certificate. `other` covers what we know nothing about, such as an error from the caller's middleware.
   */
  readonly kind: "api" | "connection" | "broken-stream" | "credentials" | "setup" | "other";
  readonly reason: string;
  /** An error in the middle of a stream has no status. */
  readonly status?: number;
  readonly type?: string;
  readonly headers?: Headers;
  /** Set if the cause is one that waiting does not cure. */
  readonly cause?: "no-funds" | "too-long" | "blocks";
  /** The blocks of the request that are the cause, or that may be if no cause is known. */
  readonly refused?: RefusedBlocks;
  /** The window that llama.cpp states when a request is too long. */
  readonly contextWindow?: number;
}

/**
 * Classifies what a request threw. The client may come from another copy of the SDK than ours, so its errors are
 * recognised by their names and fields, never with `instanceof`.
 */
export function failureOf(error: unknown): Failure {
  const reason = oneLine(messageOf(error));
  if (error instanceof BrokenStreamError || error instanceof SyntaxError) return { kind: "broken-stream", reason };
  if (!(error instanceof Error)) return { kind: "other", reason };
  // Versions of the SDK before 1.0 name only the class.
  const names = [error.name, error.constructor.name];
  if (names.includes("CredentialsError")) return { kind: "credentials", reason };
  if (names.includes("APIConnectionTimeoutError")) return { kind: "connection", reason: "The server went silent" };
  if (!("status" in error && "headers" in error && "error" in error)) return { kind: "other", reason };
  const status = typeof error.status === "number" ? error.status : undefined;
  if (status === undefined && error.error === undefined) return connectionFailureOf(error);
  const headers = error.headers instanceof Headers ? error.headers : undefined;
  return { ...apiFailureOf(error.error, reason, status), headers };
}

function connectionFailureOf(error: Error): Failure {
  const causes = causesOf(error);
  const badSetting = causes.find((cause) => cause instanceof UsageError);
  if (badSetting) return { kind: "setup", reason: badSetting.message };
  const ours = causes.find((cause) => cause instanceof NetworkError);
  const isUntrusted = isCertificateFault(error);
  if (ours || isUntrusted) {
    // The SDK's message names the host, but leaves out the proxy and the advice.
    const opening = /^Connection to \S+ failed/.exec(error.message)?.[0] ?? "The connection failed";
    const reason = `${opening}: ${ours?.message ?? describeFault(error)}`;
    return { kind: isUntrusted ? "setup" : "connection", reason };
  }
  // The packages for Bedrock and Vertex report missing credentials as a failed connection.
  if (!/^Failed to (resolve AWS|acquire Google OAuth) credentials/.test(error.message))
    return { kind: "connection", reason: oneLine(error.message) };
  const isOffline = causes.some((cause) => /^(ECONN|ETIMEDOUT|ENOTFOUND|EAI_|UND_ERR)/.test(codeOf(cause) ?? ""));
  const reason = `${oneLine(error.message)} (${oneLine(describeFault(error))})`;
  return { kind: isOffline ? "connection" : "credentials", reason };
}

/**
 * Reads the body of an error. `fallback` is the reason if the body gives none. Most servers nest the details in
 * `error`, but Bedrock puts them at the top, and Vertex puts the whole body in a list.
 */
export function apiFailureOf(body: unknown, fallback: string, status?: number): Failure {
  const outer = fieldsOf(Array.isArray(body) ? body[0] : body);
  const { message, type, code, details, metadata, n_ctx } = isRecord(outer.error) ? outer.error : outer;
  const { error_code, paths } = fieldsOf(details);
  // OpenRouter says only "Provider returned error", and passes on the provider's own words in `metadata.raw`.
  const words = [textOf(message) ?? textOf(outer.error) ?? fallback, textOf(fieldsOf(metadata).raw)];
  const said = { reason: oneLine(words.filter(Boolean).join(": ")), status, type: textOf(type) };
  const contextWindow = typeof n_ctx === "number" && n_ctx > 0 ? n_ctx : undefined;
  const diagnosis = diagnose(said, textOf(error_code) ?? textOf(code), listOf(paths).map(String));
  return { kind: "api", ...said, contextWindow, ...diagnosis };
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

/** The error's code decides where there is one. `paths` are the positions of the blocks that the code is about. */
function diagnose(
  { reason, status = 0, type }: Pick<Failure, "reason" | "status" | "type">,
  code: string | undefined,
  paths: readonly string[],
): Pick<Failure, "cause" | "refused"> {
  const hasCode = (codes: readonly string[]): boolean => codes.some((known) => known === type || known === code);
  // A spend limit or an empty balance may come with the status of a rate limit, or of a fault in one request.
  if (status === 402 || hasCode(NO_FUNDS_CODES) || NO_FUNDS.test(reason)) return { cause: "no-funds" };

  const positions = (paths.length > 0 ? paths : [reason]).flatMap(positionIn);
  const kind = KINDS_BY_CODE.get(code) ?? KINDS_BY_WORDS.find(([, words]) => words.test(reason))?.[0];
  if (kind) return { cause: "blocks", refused: { kind, positions, reason } };

  if (status === 413 || hasCode(TOO_LONG_CODES) || TOO_LONG.test(reason)) return { cause: "too-long" };
  if (status === 400 && (MENTIONS_WINDOW.test(reason) || TOO_MUCH_MEDIA.test(reason))) return { cause: "too-long" };
  if (status === 400 && positions.length > 0) return { cause: "blocks", refused: { kind: "other", positions, reason } };

  // Every gateway has words of its own, so an error may blame the request without our knowing what in it.
  const blamesRequest =
    [400, 403, 415, 422].includes(status) ||
    ([404, 500, 501].includes(status) && /image|vision|multimodal|pdf/i.test(reason));
  return blamesRequest ? { refused: { kind: "unknown", positions, reason } } : {};
}

/** Reads a path such as `messages.2.content.0.tool_result.content.1`. */
function positionIn(text: string): BlockPosition[] {
  const found = /messages\.(\d+)(?:\.content\.(\d+)(?:(?:\.tool_result)?\.content\.(\d+))?)?/.exec(text) ?? [];
  const [message, block, part] = found.slice(1).map((index) => (index ? Number(index) : undefined));
  return message === undefined ? [] : [{ message, block, part }];
}

/** Yields a response's items. If reading them fails for a cause that the SDK does not name, the stream is broken. */
export async function* readStream<Item>(items: AsyncIterable<Item>): AsyncGenerator<Item> {
  try {
    yield* items;
  } catch (error) {
    if (failureOf(error).kind !== "other") throw error;
    throw new BrokenStreamError(`The stream broke off (${messageOf(error)})`);
  }
}

const textOf = (value: unknown): string | undefined => (typeof value === "string" && value ? value : undefined);
const oneLine = (text: string): string => text.replace(/\s+/g, " ").slice(0, 600).replace(/\.$/, "");
