import { randomBytes } from "node:crypto";
import type { Warn } from "../../contract/event.ts";
import type { RequestBody } from "../../contract/model.ts";
import type { MessageBatches } from "../../model/batches.ts";
import { formatCount } from "../../terminal/text/format.ts";
import type { Budget } from "./budget.ts";
import type { MapState, OpenBatch } from "./map-state.ts";

/** A batch is held in memory several times over. At this size it is also far within the API's 100,000 requests. */
const MAX_BYTES = 4_000_000;
/** A request's `custom_id` and punctuation. */
const ENVELOPE_BYTES = 80;

export interface QueuedRequest {
  readonly key: string;
  readonly body: RequestBody;
  readonly bytes: number;
  /** The money that the budget has reserved for this request. */
  readonly usd: number;
}

interface BatchQueueOptions {
  readonly service: MessageBatches;
  readonly state: MapState;
  readonly budget?: Budget;
  readonly notify: Warn;
}

/** Gathers the rows' requests into batches, and the batches' results into the job's state. */
export class BatchQueue {
  readonly #parts: BatchQueueOptions;
  #queue: QueuedRequest[] = [];
  #bytes = 0;
  #submitting: Promise<void> = Promise.resolve();
  #maxRequests = Infinity;

  constructor(parts: BatchQueueOptions) {
    this.#parts = parts;
  }

  /** Waits while a full batch is being submitted, so that no more than about two are in memory. */
  async add(request: QueuedRequest, signal: AbortSignal): Promise<void> {
    const bytes = request.bytes + ENVELOPE_BYTES;
    if (this.#bytes + bytes > MAX_BYTES) void this.flush(signal).catch(() => {});
    this.#queue.push(request);
    this.#bytes += bytes;
    await this.#submitting;
  }

  flush(signal: AbortSignal): Promise<void> {
    const queue = this.#queue;
    [this.#queue, this.#bytes] = [[], 0];
    this.#submitting = this.#submitting.then(async () => {
      while (queue.length > 0 && !signal.aborted)
        queue.splice(0, await this.#submit(queue.slice(0, this.#maxRequests), signal));
    });
    return this.#submitting;
  }

  /** Looks for the batches that an earlier run was submitting when it stopped. */
  async reattach(signal: AbortSignal): Promise<void> {
    const { service, state, notify } = this.#parts;
    for (const { identity, id: known } of [...state.batches.values()]) {
      if (!known) notify("The last run stopped while it was submitting a batch. Looking for that batch.");
      const id = known ?? (await service.find(identity, signal));
      if (!known)
        state.record(id ? { type: "submitted", token: identity.token, id } : { type: "closed", token: identity.token });
      notify(
        id
          ? `Reattaching to ${id} (${formatCount(identity.count, "request")}).`
          : "The API has no such batch, so its rows will be sent again.",
      );
    }
  }

  /** Waits for every open batch to end. */
  async collect(signal: AbortSignal): Promise<void> {
    for (const batch of [...this.#parts.state.batches.values()]) await this.#collect(batch, signal);
  }

  async #collect({ id, identity, keys }: OpenBatch, signal: AbortSignal): Promise<void> {
    const { service, state } = this.#parts;
    if (!id) throw new Error("A batch was left without its id.");
    for await (const { index, result } of service.results(id, identity, signal)) {
      const key = keys[index] ?? "";
      if (state.rows.get(key)?.waiting === identity.token) state.record({ type: "batch_result", key, result });
    }
    state.record({ type: "closed", token: identity.token });
    await state.log.commit();
  }

  /** Returns how many requests were dealt with. That is 0 if the batch was too large and has to be split. */
  async #submit(requests: readonly QueuedRequest[], signal: AbortSignal): Promise<number> {
    const { service, state, budget, notify } = this.#parts;
    const [keys, bodies] = [requests.map(({ key }) => key), requests.map(({ body }) => body)];
    const token = randomBytes(12).toString("hex");
    const identity = { token, count: keys.length, at: Date.now(), model: bodies[0]?.model ?? "" };
    state.record({ type: "ticket", ticket: identity, keys, usd: requests.reduce((sum, { usd }) => sum + usd, 0) });
    await state.log.commit();

    const submission = await service.submit(identity, bodies, signal);
    if (submission.status === "accepted") {
      state.record({ type: "submitted", token, id: submission.id });
      await state.log.commit();
      notify(`Submitted ${submission.id} (${formatCount(keys.length, "request")}).`);
    } else {
      state.record({ type: "closed", token });
      if (submission.status === "refused") throw submission.error;
      const [key, other] = keys;
      if (other !== undefined || key === undefined) {
        this.#maxRequests = Math.ceil(keys.length / 2);
        return 0;
      }
      state.record({ type: "batch_result", key, result: { kind: "too-long", message: submission.error.message } });
      // The size limit is reset, because one oversized request says nothing about how many of the others fit.
      this.#maxRequests = Infinity;
    }
    for (const { usd } of requests) budget?.release(usd);
    return requests.length;
  }
}
