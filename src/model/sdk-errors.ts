import { messageOf } from "../contract/errors.ts";
import { isRecord } from "../contract/json.ts";

/** The stream ended early or made no sense. Another attempt may go better. */
export class BrokenStreamError extends Error {}

/** An error that the server sent, as a response, as an event of a stream, or as a result of a Message Batch. */
export interface ApiFailure {
  readonly kind: "api";
  readonly reason: string;
  /** An error in the middle of a stream has no status. */
  readonly status?: number;
  readonly type?: string;
  readonly code?: string;
  readonly headers?: Headers;
}

/** Why a request failed. `other` covers what we know nothing about, such as an error from the caller's middleware. */
export type Failure =
  ApiFailure | { readonly kind: "connection" | "broken-stream" | "credentials" | "other"; readonly reason: string };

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
  if (status === undefined && error.error === undefined) return { kind: "connection", reason };
  const headers = error.headers instanceof Headers ? error.headers : undefined;
  return { ...apiFailureOf(error.error, reason), status, headers };
}

/** Reads the body of an error. `fallback` is the reason if the body gives none. */
export function apiFailureOf(body: unknown, fallback: string): ApiFailure {
  const { message, type, details } = isRecord(body) && isRecord(body.error) ? body.error : {};
  return {
    kind: "api",
    reason: oneLine(textOf(message) ?? fallback),
    type: textOf(type),
    code: isRecord(details) ? textOf(details.error_code) : undefined,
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
