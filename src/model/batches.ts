import { setTimeout as sleep } from "node:timers/promises";
import type Anthropic from "@anthropic-ai/sdk";
import type { Middleware } from "@anthropic-ai/sdk/core/middleware";
import { UsageError } from "../contract/errors.ts";
import type { Emit } from "../contract/event.ts";
import {
  type BatchIdentity,
  type BatchResult,
  type RequestBody,
  type Submission,
  TRANSIENT,
} from "../contract/model.ts";
import { promptTokens } from "../contract/usage.ts";
import { parseWellFormed, withBoundedInput } from "./assemble.ts";
import { type Endpoint, NO_SDK_RETRIES } from "./client.ts";
import { AccessError, apiFailureOf, BrokenStreamError, type Failure, failureOf, readStream } from "./failures.ts";
import { factsOf, type ModelFacts, usageOf } from "./models.ts";
import { PROVIDER_FACTS } from "./providers.ts";
import { explain, isTransient, retryWait } from "./retry.ts";

const FIRST_POLL_MS = 100;
const MAX_POLL_MS = 30_000;
/** A wait of hours has to outlast a dropped network, so a poll's failure counts for only this much of an attempt. */
const POLL_FAILURE = 0.1;
/** How far our clock and the API's may differ. */
const CLOCK_SLACK_MS = 15 * 60_000;
/** How long a new batch may take to appear in the API's list. */
const SETTLE_MS = 3000;
const RESULTS_KEPT_MS = 29 * 86_400_000;

type Results = AsyncIterable<{ index: number; result: BatchResult }>;

/** The Message Batches API. Every method retries what can be retried. */
export class MessageBatches {
  readonly #endpoint: Endpoint;
  readonly #emit: Emit;
  readonly #dropsMissing: boolean;
  /** The batches that are known to belong to some other ticket. */
  readonly #claimed = new Set<string>();
  /** The first request of each batch that this process has sent, by token. A batch's requests all have one form. */
  readonly #samples = new Map<string, RequestBody>();

  constructor(endpoint: Endpoint, emit: Emit, options: { batchApi?: boolean; dropMissingBatches?: boolean } = {}) {
    this.#endpoint = endpoint;
    this.#emit = emit;
    this.#dropsMissing = options.dropMissingBatches === true;
    // A provider without batches is refused before any row has begun.
    if (options.batchApi) void this.#batches;
  }

  get #batches(): Anthropic["messages"]["batches"] {
    const { client, provider, nameOption } = this.#endpoint;
    if (client.messages.batches) return client.messages.batches;
    const server = provider === "anthropic" ? "this client" : PROVIDER_FACTS[provider].title;
    throw new UsageError(
      `${nameOption("batchApi")} needs the Message Batches API, which ${server} does not offer. Drop it, or use another provider.`,
    );
  }

  async submit(ticket: BatchIdentity, bodies: readonly RequestBody[], signal: AbortSignal): Promise<Submission> {
    const { limits } = this.#endpoint;
    const requests = bodies.map((body, index) => ({
      custom_id: `${ticket.token}-${index}`,
      params: limits.adapt(body),
    }));
    const sample = requests[0]?.params;
    if (sample) this.#samples.set(ticket.token, sample);
    for (let attempt = 1; ; attempt++) {
      try {
        const { id } = await this.#batches.create({ requests }, { ...NO_SDK_RETRIES, signal });
        this.#claimed.add(id);
        return { status: "accepted", id };
      } catch (error) {
        const failure = failureOf(error);
        const { kind, status = Infinity } = failure;
        if (status === 400 && this.#learn(failure, ticket)) return this.submit(ticket, bodies, signal);
        const createdNothing = kind === "credentials" || kind === "setup" || status === 529 || status < 500;
        if (createdNothing && retryWait(failure, attempt) === undefined) {
          const isTooLarge = status === 413 || (status === 400 && /at most|too (many|large)/i.test(failure.reason));
          return { status: isTooLarge ? "too-large" : "refused", error: explain(failure, this.#endpoint) };
        }
        await this.#waitToRetry(error, attempt, signal);
        // The batch may exist although its confirmation was lost, and creating it again would pay for it twice.
        const id = createdNothing ? undefined : await this.find(ticket, signal);
        if (id) return { status: "accepted", id };
      }
    }
  }

  /** The id of the batch that was made for this ticket, if one was. It may have to wait for batches to end. */
  async find(ticket: BatchIdentity, signal: AbortSignal): Promise<string | undefined> {
    const isSettled = Math.abs(Date.now() - ticket.at) >= SETTLE_MS;
    for (const id of await this.#retrying(() => this.#candidates(ticket, signal), signal)) {
      // Only the ids in its results show which ticket a batch belongs to, so we wait for it to end.
      await this.#waitUntilEnded(id, signal);
      const owned = await this.#retrying(async () => {
        for await (const { custom_id } of this.#download(id, signal)) return custom_id.startsWith(`${ticket.token}-`);
      }, signal);
      if (!owned) continue;
      this.#claimed.add(id);
      return id;
    }
    if (isSettled) return undefined;
    await sleep(Math.max(0, ticket.at + SETTLE_MS - Date.now()), undefined, { signal });
    return this.find(ticket, signal);
  }

  /** Waits for the batch to end. Results come in any order, and may come twice. */
  async *results(id: string, ticket: BatchIdentity, signal: AbortSignal): Results {
    if (Date.now() - ticket.at > RESULTS_KEPT_MS) return;
    try {
      yield* this.#results(id, ticket, signal);
    } catch (error) {
      if (failureOf(error instanceof Error && error.cause).status !== 404) throw error;
      const { nameOption } = this.#endpoint;
      if (!this.#dropsMissing) {
        throw new AccessError(
          `The API does not know the batch ${id}: it was deleted, or was submitted with another workspace's key or another ${nameOption("baseUrl")}. Run this again with those, or pass ${nameOption("dropMissingBatches")} to keep the finished rows and ask for that batch's rows again.`,
        );
      }
      this.#emit({ type: "notice", level: "warning", text: `Dropped ${id}, which the API does not know.` });
    }
  }

  async *#results(id: string, ticket: BatchIdentity, signal: AbortSignal): Results {
    await this.#waitUntilEnded(id, signal);
    const facts = factsOf(ticket.model, this.#endpoint.prices);
    for (let attempt = 1; ; attempt++) {
      try {
        let count = 0;
        for await (const { custom_id, result } of this.#download(id, signal)) {
          count++;
          const index = Number(custom_id.slice(ticket.token.length + 1));
          yield { index, result: batchResultOf(result, facts, (failure) => this.#learn(failure, ticket)) };
        }
        if (count >= ticket.count) return;
        throw new BrokenStreamError(`The results of ${id} ended after ${count} of ${ticket.count}`);
      } catch (error) {
        await this.#waitToRetry(error, attempt, signal);
      }
    }
  }

  async cancel(id: string): Promise<void> {
    await this.#batches.cancel(id, {}, NO_SDK_RETRIES).catch((error) => {
      throw explain(failureOf(error), this.#endpoint);
    });
  }

  async *#download(id: string, signal: AbortSignal): AsyncGenerator<Anthropic.Messages.MessageBatchIndividualResponse> {
    // A batch's `results_url` names Anthropic's host even if a gateway made it, and the gateway's key must not go there.
    const url = this.#endpoint.client.buildURL(`/v1/messages/batches/${encodeURIComponent(id)}/results`, null);
    // The SDK first retrieves the batch, and then streams its results.
    const throughBaseUrl: Middleware = (request, next, { options }) =>
      next(options?.stream ? { ...request, url } : request);
    yield* readStream(await this.#batches.results(id, {}, { ...NO_SDK_RETRIES, signal, middleware: [throughBaseUrl] }));
  }

  #learn(failure: Failure, { token }: BatchIdentity): boolean {
    const sample = this.#samples.get(token);
    const tell = (text: string): void => this.#emit({ type: "notice", level: "info", text });
    return sample !== undefined && this.#endpoint.limits.learn(failure, sample, tell);
  }

  /** Lists the batches that could be this ticket's, going by their size and age. The nearest in time comes first. */
  async #candidates({ count, at }: BatchIdentity, signal: AbortSignal): Promise<string[]> {
    const found: { id: string; distance: number }[] = [];
    const listed = this.#batches.list({ limit: 100 }, { ...NO_SDK_RETRIES, signal });
    for await (const { id, created_at, request_counts, archived_at } of listed) {
      const since = Date.parse(created_at) - at;
      if (since < -CLOCK_SLACK_MS) break;
      const { processing, succeeded, errored, canceled, expired } = request_counts;
      const size = processing + succeeded + errored + canceled + expired;
      if (size === count && !archived_at && !this.#claimed.has(id)) found.push({ id, distance: Math.abs(since) });
    }
    return found.sort((a, b) => a.distance - b.distance).map(({ id }) => id);
  }

  async #waitUntilEnded(id: string, signal: AbortSignal): Promise<void> {
    const poll = (): Promise<Anthropic.Messages.MessageBatch> =>
      this.#batches.retrieve(id, {}, { ...NO_SDK_RETRIES, signal });
    for (let pause = FIRST_POLL_MS; ; pause = Math.min(pause * 1.5, MAX_POLL_MS)) {
      if ((await this.#retrying(poll, signal, POLL_FAILURE)).processing_status === "ended") return;
      await sleep(pause, undefined, { signal });
    }
  }

  async #retrying<T>(request: () => Promise<T>, signal: AbortSignal, step = 1): Promise<T> {
    for (let attempt = 1; ; attempt += step) {
      try {
        return await request();
      } catch (error) {
        await this.#waitToRetry(error, Math.floor(attempt), signal);
      }
    }
  }

  /** Waits before the next attempt, or throws if the request should not be tried again. */
  async #waitToRetry(error: unknown, attempt: number, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    const failure = failureOf(error);
    const waitMs = retryWait(failure, attempt);
    if (waitMs === undefined) throw Object.assign(explain(failure, this.#endpoint), { cause: error });
    this.#emit({ type: "retry", attempt, waitMs, reason: failure.reason });
    await sleep(waitMs, undefined, { signal });
  }
}

export const BATCH_DISCOUNT = 0.5;

/** Converts one line of a Message Batch's results. `canAvoid` says whether the next request will avoid an error's cause. */
function batchResultOf(
  result: Anthropic.Messages.MessageBatchResult,
  facts: ModelFacts,
  canAvoid: (failure: Failure) => boolean,
): BatchResult {
  switch (result.type) {
    case "succeeded": {
      const { message } = result;
      const usage = usageOf(message.usage, facts, BATCH_DISCOUNT);
      const content = parseWellFormed(JSON.stringify(message.content.map(withBoundedInput)));
      // With server tools the usage sums several rounds, and says nothing of the context's size.
      const isSummed = message.content.some(({ type }) => type === "server_tool_use");
      const contextTokens = (isSummed ? 0 : promptTokens(usage)) + usage.output_tokens;
      const stopReason = message.stop_reason ?? "none";
      const explanation = message.stop_details?.explanation ?? undefined;
      return { kind: "reply", reply: { content, stopReason, explanation, usage, contextTokens } };
    }
    case "errored": {
      const { type, message } = result.error.error;
      const text = `The batch gave ${type}: ${message.replace(/\.?$/, ".")}`;
      const failure = apiFailureOf(result.error, message);
      if (isTransient(failure) || canAvoid(failure)) return { kind: TRANSIENT, message: text };
      const { cause, refused } = apiFailureOf(result.error, message, 400);
      if (cause === "too-long") return { kind: "too-long", message: failure.reason };
      // A guess could not be taken back once the row is suspended again, so only a named cause is passed on.
      return { kind: "failed", message: text, ...(cause === "blocks" && { refused }) };
    }
    case "expired":
      return { kind: TRANSIENT, message: "The batch expired before the API processed this request." };
    default:
      // Somebody canceled the batch on purpose, so the request is not sent again automatically.
      return { kind: "failed", message: `The request was ${result.type} in its batch.` };
  }
}
