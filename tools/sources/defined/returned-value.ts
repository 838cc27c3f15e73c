// Puts whatever a tool's `run` returns or throws into a form that can be sent to the model. `JSON.stringify` alone would
// show a response, a stream or a promise as `{}`, and would throw on a circular value although the action has run.
import { isUtf8 } from "node:buffer";
import { ChildProcess } from "node:child_process";
import { once } from "node:events";
import { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { inspect, types } from "node:util";
import { failure, success, textOf } from "../../../src/contract/call.ts";
import { attempt, codeOf, messageOf } from "../../../src/contract/errors.ts";
import { fieldsOf, isRecord } from "../../../src/contract/json.ts";
import { VALUE_IS_MEDIA } from "../../../src/contract/program.ts";
import type { ToolOutput } from "../../../src/contract/tool.ts";
import { imageOrNote, looksLikeImage } from "../../common/image.ts";

const MAX_CAUSES = 5;

/** A value whose contents have arrived. It has a status if it answers an HTTP request that the tool has made. */
interface Finished {
  readonly status?: number;
  readonly body: unknown;
}

/**
 * A program gets what `run` returned, so a number stays a number and a text is not parsed. It rejects if the value is
 * an error, or holds a promise or a stream that fails.
 */
export async function responseTo(returned: unknown): Promise<ToolOutput> {
  const { status, body } = axiosAnswerOf(returned) ?? (await finish(returned));
  if (status !== undefined) return responseToHttp(status, body);
  if (isError(body)) throw body;
  const bytes = bytesOf(body);
  if (bytes && looksLikeImage(bytes))
    return { content: [await imageOrNote(bytes.toString("base64"))], isError: false, value: VALUE_IS_MEDIA };
  if (bytes) return success(textOfBytes(bytes));
  return typeof body === "string" ? { ...success(body), value: { text: body } } : responseToData(body);
}

async function responseToHttp(status: number, body: unknown): Promise<ToolOutput> {
  const response = await responseTo(body);
  const text = ownTextOf(response);
  if (status < 200 || status > 299) return failure(`HTTP ${status}${text ? `: ${text}` : ""}`);
  return text === "" ? success(`HTTP ${status}`) : response;
}

/** Describes whatever was thrown, and never rejects. */
export async function errorResponse(thrown: unknown): Promise<ToolOutput> {
  if (isError(thrown)) return failure(describeError(thrown));
  const text = await responseTo(thrown).then(ownTextOf, () => "");
  return failure(text || `It threw ${inspect(thrown)}.`);
}

/** An image has no text of its own, even if a note stands in its place. */
const ownTextOf = (response: ToolOutput): string | undefined =>
  response.value === VALUE_IS_MEDIA ? undefined : textOf(response);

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

async function finish(value: unknown): Promise<Finished> {
  if (!isUnfinished(value)) return { body: value };
  if (isThenable(value)) return finish(await value);
  if (value instanceof ChildProcess) return { body: await outputOf(value) };
  const { status, statusCode = status, bodyUsed } = fieldsOf(value);
  // The tool may have read the body itself, and the request has been made all the same.
  const body = bodyUsed === true ? "" : hasBody(value) ? await value.arrayBuffer() : await collect(value);
  return typeof statusCode === "number" ? { status: statusCode, body } : { body };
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
function axiosAnswerOf(value: unknown): Finished | undefined {
  const { status, data, config, request } = fieldsOf(value);
  return typeof status === "number" && isRecord(config) && request ? { status, body: data } : undefined;
}

function bytesOf(value: unknown): Buffer | undefined {
  if (types.isAnyArrayBuffer(value)) return Buffer.from(value);
  return types.isUint8Array(value) ? Buffer.from(value.buffer, value.byteOffset, value.length) : undefined;
}

const textOfBytes = (bytes: Buffer): string =>
  isUtf8(bytes) ? bytes.toString() : `[${bytes.length} bytes that are not UTF-8 text were left out.]`;

/** Writes the value once to find its unfinished parts, and again when they have arrived. */
async function responseToData(value: unknown): Promise<ToolOutput> {
  const finished = new Map<unknown, Finished>();
  for (;;) {
    const unfinished = new Set<unknown>();
    const response = responseInJson(value, (part) => {
      const known = finished.get(part);
      if (known) return known.status === undefined ? toPlain(known.body) : known;
      return isUnfinished(part) ? void unfinished.add(part) : toPlain(part);
    });
    if (unfinished.size === 0) return response;
    // No part is left running when the call ends, even if another has failed.
    const ends = await Promise.allSettled([...unfinished].map(async (part) => finished.set(part, await finish(part))));
    const reasons = ends.flatMap((end) => (end.status === "rejected" ? [end.reason] : []));
    if (reasons.length > 0) throw new AggregateError(reasons, `${reasons.length} of its ${ends.length} parts failed`);
  }
}

function responseInJson(value: unknown, convert: (part: unknown) => unknown): ToolOutput {
  const write = (seen?: Set<unknown>): ToolOutput => {
    const json: string | undefined = JSON.stringify(value, function (this: object, key) {
      // The replacer's own argument has already been through `toJSON`, which for some errors gives their requests.
      const part: unknown = Reflect.get(this, key);
      if (seen?.has(part)) return "[shown above]";
      if (typeof part === "object" && part !== null) seen?.add(part);
      return convert(part);
    });
    return { ...success(json ?? ""), value: { json: json ?? "null" } };
  };
  try {
    // Each object of a circular value is written once. Following every path through it could take for ever.
    return attempt(write) ?? write(new Set());
  } catch (error) {
    const missing = `It ran to its end, but what it returned cannot be shown: ${messageOf(error)}`;
    return { ...success(missing), value: { missing } };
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
