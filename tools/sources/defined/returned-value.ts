// Puts whatever a tool's `run` returns or throws into a form that can be sent to the model. `JSON.stringify` alone would
// show a response, a stream or a promise as `{}`, and would throw on a circular value although the action has run.
import { isUtf8 } from "node:buffer";
import { ChildProcess } from "node:child_process";
import { once } from "node:events";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { inspect, types } from "node:util";
import { codeOf, messageOf } from "../../../src/contract/errors.ts";
import { fieldsOf, isRecord } from "../../../src/contract/json.ts";
import { looksLikeImage } from "../../common/image.ts";

export type ToolResponse =
  /** `form` is absent for bytes, which may hold either. */
  | { readonly type: "value"; readonly value: string; readonly form?: "text" | "json" }
  | { readonly type: "image"; readonly base64: string }
  | { readonly type: "error"; readonly message: string; readonly stillRunning?: Promise<unknown> };

const MAX_CAUSES = 5;

/** The answer to an HTTP request that a tool has made. */
class HttpAnswer {
  readonly status: number;
  readonly body: unknown;

  constructor(status: number, body: unknown) {
    this.status = status;
    this.body = body;
  }
}

/** It rejects if the value is an error, or holds a promise or a stream that fails. */
export async function responseTo(returned: unknown): Promise<ToolResponse> {
  const value = isUnfinished(returned) ? await finish(returned) : (axiosAnswerOf(returned) ?? returned);
  if (isError(value)) throw value;
  if (value instanceof HttpAnswer) return responseToHttp(value);
  const bytes = bytesOf(value);
  if (bytes && looksLikeImage(bytes)) return { type: "image", base64: bytes.toString("base64") };
  if (bytes) return { type: "value", value: textOfBytes(bytes) };
  if (typeof value === "string") return { type: "value", value, form: "text" };
  return { type: "value", value: await toJson(value), form: "json" };
}

async function responseToHttp({ status, body }: HttpAnswer): Promise<ToolResponse> {
  const response = await responseTo(body);
  const text = response.type === "value" ? response.value : "";
  if (status < 200 || status > 299) return { type: "error", message: `HTTP ${status}${text && `: ${text}`}` };
  return response.type === "value" && text === "" ? { type: "value", value: `HTTP ${status}` } : response;
}

/** Describes whatever was thrown, and never rejects. */
export async function errorResponse(thrown: unknown): Promise<ToolResponse> {
  if (isError(thrown)) return { type: "error", message: describeError(thrown) };
  const response = await responseTo(thrown).catch(() => undefined);
  if (response?.type === "error") return response;
  return { type: "error", message: (response?.type === "value" && response.value) || `It threw ${inspect(thrown)}.` };
}

function describeError(error: Error): string {
  const texts: string[] = [];
  for (let link: unknown = error; link && texts.length <= MAX_CAUSES; link = isError(link) ? link.cause : undefined) {
    const text = isError(link) ? messageOf(link) || codeOf(link) || link.name : inspect(link, { depth: 0 });
    texts.push(typeof link === "string" ? link : text);
  }
  const [message = "", ...causes] = new Set(texts);
  const news = causes.filter((cause) => !message.includes(cause));
  return news.length > 0 ? `${message} (${news.join(": ")})` : message;
}

const isError = (value: unknown): value is Error => value instanceof Error || types.isNativeError(value);

const hasMethod = (value: unknown, name: string | symbol): boolean =>
  typeof value === "object" && value !== null && typeof Reflect.get(value, name) === "function";

/** A query builder's request is no promise, and is not even sent until it is awaited. */
const isThenable = (value: unknown): value is PromiseLike<unknown> => hasMethod(value, "then");
/** A blob, or a response of any `fetch`. Each copy of undici and node-fetch has a class of its own. */
const hasBody = (value: unknown): value is Pick<Response, "arrayBuffer"> => hasMethod(value, "arrayBuffer");
const isAsyncIterable = (value: unknown): value is AsyncIterable<unknown> => hasMethod(value, Symbol.asyncIterator);
const isIterable = (value: unknown): value is Iterable<unknown> => hasMethod(value, Symbol.iterator);

/** Whether a value's contents have yet to arrive. A list of promises is a common slip for `Promise.all`. */
const isUnfinished = (value: unknown): boolean =>
  [isThenable, hasBody, isAsyncIterable, types.isGeneratorObject].some((is) => is(value)) ||
  value instanceof ChildProcess;

async function finish(value: unknown): Promise<unknown> {
  if (isThenable(value)) return Promise.resolve(value).then((inner) => (isUnfinished(inner) ? finish(inner) : inner));
  if (value instanceof ChildProcess) return outputOf(value);
  const { status, statusCode = status, bodyUsed } = fieldsOf(value);
  // The tool may have read the body itself, and the request has been made all the same.
  const body = bodyUsed === true ? "" : hasBody(value) ? await value.arrayBuffer() : await collect(value);
  return typeof statusCode === "number" ? new HttpAnswer(statusCode, body) : body;
}

/** Waits for a process that the tool has started and returned. It rejects if that process fails. */
async function outputOf(child: ChildProcess): Promise<string> {
  const chunks: Buffer[] = [];
  for (const stream of [child.stdout, child.stderr]) stream?.on("data", (chunk) => chunks.push(Buffer.from(chunk)));
  if (child.exitCode === null && child.signalCode === null) await once(child, "close");
  const output = textOfBytes(Buffer.concat(chunks));
  if (child.exitCode === 0) return output;
  throw new Error(`Its process ended with ${child.signalCode ?? `exit code ${child.exitCode}`}. ${output}`.trim());
}

/** The bytes of a stream, or the list of what a generator yields. */
async function collect(source: unknown): Promise<unknown> {
  if (source instanceof Readable && !source.readableObjectMode) return buffer(source);
  const items: unknown[] = [];
  if (isAsyncIterable(source) || isIterable(source)) for await (const item of source) items.push(item);
  return items.length > 0 && items.every(types.isUint8Array) ? Buffer.concat(items) : items;
}

/** The rest of an axios response holds the request's headers, and so its credentials. */
function axiosAnswerOf(value: unknown): HttpAnswer | undefined {
  const { status, data, config, request } = fieldsOf(value);
  return typeof status === "number" && isRecord(config) && request ? new HttpAnswer(status, data) : undefined;
}

function bytesOf(value: unknown): Buffer | undefined {
  if (types.isAnyArrayBuffer(value)) return Buffer.from(value);
  return types.isUint8Array(value) ? Buffer.from(value.buffer, value.byteOffset, value.length) : undefined;
}

const textOfBytes = (bytes: Buffer): string =>
  isUtf8(bytes) ? bytes.toString() : `[${bytes.length} bytes that are not UTF-8 text were left out.]`;

/** Writes the value once to find its unfinished parts, and again when they have arrived. */
async function toJson(value: unknown): Promise<string> {
  const finished = new Map<unknown, unknown>();
  for (;;) {
    const unfinished = new Set<unknown>();
    const convert = (part: unknown): unknown => {
      if (finished.has(part)) return toPlain(finished.get(part));
      return isUnfinished(part) ? void unfinished.add(part) : toPlain(part);
    };
    const json = stringify(value, convert);
    if (unfinished.size === 0) return json;
    // No part is left running when the call ends, even if another has failed.
    const outcomes = await Promise.allSettled(
      [...unfinished].map(async (part) => finished.set(part, await finish(part))),
    );
    const reasons = outcomes.flatMap((outcome) => (outcome.status === "rejected" ? [outcome.reason] : []));
    if (reasons.length > 0)
      throw new AggregateError(reasons, `${reasons.length} of its ${outcomes.length} parts failed`);
  }
}

function stringify(value: unknown, convert: (part: unknown) => unknown): string {
  const write = (seen?: Set<unknown>): string | undefined =>
    JSON.stringify(value, function (this: object, key) {
      // The replacer's own argument has already been through `toJSON`, which for some errors gives their requests.
      const part: unknown = Reflect.get(this, key);
      if (seen?.has(part)) return "[shown above]";
      if (typeof part === "object" && part !== null) seen?.add(part);
      return convert(part);
    });
  try {
    return write() ?? "";
  } catch {
    try {
      // Each object of a circular value is written once. Following every path through it could take for ever.
      return write(new Set()) ?? "";
    } catch (error) {
      return `It ran to its end, but what it returned cannot be shown: ${messageOf(error)}`;
    }
  }
}

/** Converts one level of a value for which JSON has no form. */
function toPlain(value: unknown): unknown {
  if (typeof value === "bigint" || (typeof value === "number" && !Number.isFinite(value))) return String(value);
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  if (isError(value)) {
    const details = Object.entries(value).filter(([, detail]) => typeof detail !== "object");
    return { ...Object.fromEntries(details), message: describeError(value) };
  }
  const bytes = bytesOf(value);
  if (bytes) return textOfBytes(bytes);
  if ("toJSON" in value && typeof value.toJSON === "function") return value.toJSON() ?? String(value);
  if (types.isMap(value) && [...value.keys()].every((key) => typeof key !== "object")) return Object.fromEntries(value);
  if (types.isBoxedPrimitive(value)) return value;
  if (isIterable(value)) return [...value];
  const isOpaque = value.constructor?.name !== "Object" && value.constructor && Object.keys(value).length === 0;
  return isOpaque ? inspect(value) : (axiosAnswerOf(value) ?? value);
}
