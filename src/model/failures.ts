import { codeOf, messageOf, RequestError, TooLongError, UsageError } from "../contract/errors.ts";
import { fieldsOf, isRecord } from "../contract/json.ts";
import { causesOf, describeFault, isCertificateFault, NetworkError, proxyFor } from "../network/fetch.ts";
import type { Endpoint } from "./client.ts";
import { PROVIDER_FACTS } from "./providers.ts";
import {
  describeWait,
  isNotFound,
  isOutOfFunds,
  isTooLong,
  MAX_WAIT_MS,
  refusedBlocks,
  requestedWait,
} from "./retry.ts";

/** The stream ended early or made no sense. Another attempt may go better. */
export class BrokenStreamError extends Error {}

/** A response with status 200 whose body is an error. It has the fields of the SDK's error for such an event. */
export class ErrorBody extends Error {
  readonly status = undefined;
  readonly error: unknown;
  readonly headers: Headers;

  constructor(body: unknown, headers: Headers) {
    super("The server gave no reason");
    this.error = body;
    this.headers = headers;
  }
}

/** An error that the server sent, as a response, as an event of a stream, or as a result of a Message Batch. */
export interface ApiFailure {
  readonly kind: "api";
  readonly reason: string;
  /** An error in the middle of a stream has no status. */
  readonly status?: number;
  readonly type?: string;
  readonly code?: string;
  /** The positions of the blocks that the code is about. */
  readonly paths?: readonly string[];
  readonly headers?: Headers;
  /** The window that llama.cpp states when a request is too long. */
  readonly contextWindow?: number;
}

/**
 * Why a request failed. `setup` is a fault of the machine's settings, such as an untrusted certificate. `other` covers
 * what we know nothing about, such as an error from the caller's middleware.
 */
export type Failure =
  | ApiFailure
  | { readonly kind: "connection" | "broken-stream" | "credentials" | "setup" | "other"; readonly reason: string };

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
  return { ...apiFailureOf(error.error, reason), status, headers };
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
export function apiFailureOf(body: unknown, fallback: string): ApiFailure {
  const outer = fieldsOf(Array.isArray(body) ? body[0] : body);
  const { message, type, code, details, metadata, n_ctx } = isRecord(outer.error) ? outer.error : outer;
  const { error_code, paths } = fieldsOf(details);
  // OpenRouter says only "Provider returned error", and passes on the provider's own words in `metadata.raw`.
  const words = [textOf(message) ?? textOf(outer.error) ?? fallback, textOf(fieldsOf(metadata).raw)];
  return {
    kind: "api",
    reason: oneLine(words.filter(Boolean).join(": ")),
    type: textOf(type),
    code: textOf(error_code) ?? textOf(code),
    paths: Array.isArray(paths) ? paths.map(String) : undefined,
    contextWindow: typeof n_ctx === "number" && n_ctx > 0 ? n_ctx : undefined,
  };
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

/** The key, the account or the model is at fault, so any other request would fail in the same way. */
export class AccessError extends RequestError {}

/** No connection could be made. */
export class UnreachableError extends Error {}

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

function explainAnswer(failure: ApiFailure, endpoint: Endpoint): Error {
  const { reason, status = 0, headers } = failure;
  const { nameOption, provider } = endpoint;
  const { credentials } = PROVIDER_FACTS[provider];
  const id = headers?.get("request-id");
  const answer = `The API answered ${status || "with an error"}: ${reason}`;
  const refused = refusedBlocks(failure);
  const answered = (Kind: typeof RequestError, advice: string): RequestError =>
    new Kind(`${answer}${id ? ` (request ${id})` : ""}.${advice}`, `${answer}.${advice}`, refused);
  if (isOutOfFunds(failure)) return answered(AccessError, " Add credit or raise the spend limit, and try again.");
  if (refused && refused.kind !== "unknown") return answered(RequestError, "");
  if (reason.includes("anthropic-workspace-id"))
    return answered(AccessError, " Set ANTHROPIC_WORKSPACE_ID to the id of a workspace that the key may use.");
  if (isTooLong(failure)) return new TooLongError(reason);
  if (status === 401) return new AccessError(`The API key was refused: ${reason}. Check ${credentials}.`);
  const notFound = `Not found: ${reason}. Check ${nameOption("model")} and ${nameOption("baseUrl")}.`;
  if (isNotFound(failure)) return new AccessError(notFound, notFound, refused);
  if (status >= 300 && status < 400)
    return answered(AccessError, ` Redirects are not followed, so give ${nameOption("baseUrl")} the final address.`);
  const wait = requestedWait(headers) ?? 0;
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
