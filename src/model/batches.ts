import { setTimeout as sleep } from "node:timers/promises";
import type Anthropic from "@anthropic-ai/sdk";
import { APIError, CredentialsError } from "@anthropic-ai/sdk/core/error";
import type { BatchIdentity, BatchService, Submission } from "../contract/batches.ts";
import type { Emit } from "../contract/event.ts";
import type { RequestBody } from "../contract/model.ts";
import type { Price } from "../contract/usage.ts";
import { batchResultOf } from "./batch-result.ts";
import { AccessError, explain, retryAfter } from "./failures.ts";
import { factsOf } from "./models.ts";

const FIRST_POLL_MS = 100;
const MAX_POLL_MS = 30_000;
/** A wait of hours has to outlast a dropped network, so a poll's failure counts for only this much of an attempt. */
const POLL_FAILURE = 0.1;
/** How far our clock and the API's may differ, and how long a batch may take to show in the list. */
const CLOCK_SLACK_MS = 15 * 60_000;
const SETTLE_MS = 3000;
const RESULTS_KEPT_MS = 29 * 86_400_000;

export class MessageBatches implements BatchService {
  readonly #batches: Anthropic["messages"]["batches"];
  readonly #prices: Readonly<Record<string, Price>> | undefined;
  readonly #emit: Emit;
  readonly #dropsMissing: boolean;
  /** The batches that are known to belong to some other ticket. */
  readonly #claimed = new Set<string>();

  constructor(
    client: Anthropic,
    prices: Readonly<Record<string, Price>> | undefined,
    emit: Emit,
    { dropMissingBatches = false }: { dropMissingBatches?: boolean } = {},
  ) {
    this.#batches = client.messages.batches;
    this.#prices = prices;
    this.#emit = emit;
    this.#dropsMissing = dropMissingBatches;
  }

  async submit(ticket: BatchIdentity, bodies: readonly RequestBody[], signal: AbortSignal): Promise<Submission> {
    const requests = bodies.map((params, index) => ({ custom_id: `${ticket.token}-${index}`, params }));
    for (let attempt = 1; ; attempt++) {
      try {
        const { id } = await this.#batches.create({ requests }, { signal });
        this.#claimed.add(id);
        return { status: "accepted", id };
      } catch (error) {
        const status = error instanceof APIError ? error.status : undefined;
        const madeNone = error instanceof CredentialsError || status === 529 || (status !== undefined && status < 500);
        if (madeNone && !retryAfter(error, attempt)) {
          const explained = explain(error);
          const isTooLarge = status === 413 || (status === 400 && /at most|too (many|large)/i.test(explained.message));
          return { status: isTooLarge ? "too-large" : "refused", error: explained };
        }
        await this.#wait(error, attempt, signal);
        // The answer may be all that was lost, and creating a batch is not idempotent.
        const id = madeNone ? undefined : await this.find(ticket, signal);
        if (id) return { status: "accepted", id };
      }
    }
  }

  async find(ticket: BatchIdentity, signal: AbortSignal): Promise<string | undefined> {
    const isSettled = Math.abs(Date.now() - ticket.at) >= SETTLE_MS;
    for (const id of await this.#retrying(() => this.#lookalikes(ticket, signal), signal)) {
      // Only its results tell whose a batch is.
      await this.#ended(id, signal);
      const owned = await this.#retrying(async () => {
        for await (const { custom_id } of await this.#batches.results(id, {}, { signal }))
          return custom_id.startsWith(`${ticket.token}-`);
      }, signal);
      if (!owned) continue;
      this.#claimed.add(id);
      return id;
    }
    if (isSettled) return undefined;
    await sleep(Math.max(0, ticket.at + SETTLE_MS - Date.now()), undefined, { signal });
    return this.find(ticket, signal);
  }

  async *results(id: string, ticket: BatchIdentity, signal: AbortSignal): ReturnType<BatchService["results"]> {
    if (Date.now() - ticket.at > RESULTS_KEPT_MS) return;
    try {
      yield* this.#results(id, ticket, signal);
    } catch (error) {
      if (!(error instanceof Error && error.cause instanceof APIError && error.cause.status === 404)) throw error;
      if (!this.#dropsMissing) {
        throw new AccessError(
          `The API does not know the batch ${id}: it was deleted, or was submitted with another workspace's key or another --base-url. Run this again with those, or pass --drop-missing-batches to keep the finished rows and ask for that batch's rows again.`,
        );
      }
      this.#emit({ type: "notice", level: "warning", text: `Dropped ${id}, which the API does not know.` });
    }
  }

  async *#results(id: string, ticket: BatchIdentity, signal: AbortSignal): ReturnType<BatchService["results"]> {
    await this.#ended(id, signal);
    const facts = factsOf(ticket.model, this.#prices);
    for (let attempt = 1; ; attempt++) {
      try {
        let count = 0;
        for await (const { custom_id, result } of await this.#batches.results(id, {}, { signal })) {
          count++;
          yield { index: Number(custom_id.slice(ticket.token.length + 1)), result: batchResultOf(result, facts) };
        }
        if (count >= ticket.count) return;
        throw new Error(`The results of ${id} ended after ${count} of ${ticket.count}`);
      } catch (error) {
        await this.#wait(error, attempt, signal);
      }
    }
  }

  async cancel(id: string): Promise<void> {
    await this.#batches.cancel(id).catch((error) => {
      throw explain(error);
    });
  }

  /** The nearest in time first. */
  async #lookalikes({ count, at }: BatchIdentity, signal: AbortSignal): Promise<string[]> {
    const found: { id: string; distance: number }[] = [];
    for await (const { id, created_at, request_counts, archived_at } of this.#batches.list(
      { limit: 100 },
      { signal },
    )) {
      const since = Date.parse(created_at) - at;
      if (since < -CLOCK_SLACK_MS) break;
      const { processing, succeeded, errored, canceled, expired } = request_counts;
      const size = processing + succeeded + errored + canceled + expired;
      if (size === count && !archived_at && !this.#claimed.has(id)) found.push({ id, distance: Math.abs(since) });
    }
    return found.sort((a, b) => a.distance - b.distance).map(({ id }) => id);
  }

  async #ended(id: string, signal: AbortSignal): Promise<void> {
    for (let pause = FIRST_POLL_MS; ; pause = Math.min(pause * 1.5, MAX_POLL_MS)) {
      const batch = await this.#retrying(() => this.#batches.retrieve(id, {}, { signal }), signal, POLL_FAILURE);
      if (batch.processing_status === "ended") return;
      await sleep(pause, undefined, { signal });
    }
  }

  async #retrying<T>(request: () => Promise<T>, signal: AbortSignal, step = 1): Promise<T> {
    for (let attempt = 1; ; attempt += step) {
      try {
        return await request();
      } catch (error) {
        await this.#wait(error, Math.floor(attempt), signal);
      }
    }
  }

  /** Throws unless the request is worth another attempt. */
  async #wait(error: unknown, attempt: number, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    const retry = retryAfter(error, attempt);
    if (!retry) throw error instanceof APIError ? Object.assign(explain(error), { cause: error }) : explain(error);
    this.#emit({ type: "retry", attempt, waitMs: retry.waitMs, reason: retry.reason });
    await sleep(retry.waitMs, undefined, { signal });
  }
}
