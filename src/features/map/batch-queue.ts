import { randomBytes } from "node:crypto";
import { sumOf } from "../../contract/collections.ts";
import type { RequestBody } from "../../contract/model.ts";
import { formatCount } from "../../terminal/text/format.ts";
import type { Job } from "./map.ts";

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

/** Gathers the rows' requests into batches, and the batches' results into the job's state. */
export class BatchQueue {
  readonly #job: Job;
  #queue: QueuedRequest[] = [];
  #bytes = 0;
  #submitting: Promise<void> = Promise.resolve();
  #maxRequests = Infinity;

  constructor(job: Job) {
    this.#job = job;
  }

  /** Waits while a full batch is being submitted, so that no more than about two are in memory. */
  async add(request: QueuedRequest): Promise<void> {
    const bytes = request.bytes + ENVELOPE_BYTES;
    if (this.#bytes + bytes > MAX_BYTES) void this.flush().catch(() => {});
    this.#queue.push(request);
    this.#bytes += bytes;
    await this.#submitting;
  }

  flush(): Promise<void> {
    const queue = this.#queue;
    [this.#queue, this.#bytes] = [[], 0];
    this.#submitting = this.#submitting.then(async () => {
      while (queue.length > 0 && !this.#job.stop.signal.aborted)
        queue.splice(0, await this.#submit(queue.slice(0, this.#maxRequests)));
    });
    return this.#submitting;
  }

  /** Looks for the batches that an earlier run was submitting when it stopped. */
  async reattach(): Promise<void> {
    const { service, state, bar, stop } = this.#job;
    for (const [token, { ticket, id: known }] of [...state.batches]) {
      if (!known) bar.inform("The last run stopped while it was submitting a batch. Looking for that batch.");
      const id = known ?? (await service.find(ticket, stop.signal));
      if (!known) state.record(id ? { type: "submitted", token, id } : { type: "closed", token });
      if (id) bar.inform(`Reattaching to ${id} (${formatCount(ticket.count, "request")}).`);
      else bar.inform("The API has no such batch, so its rows will be sent again.");
    }
  }

  /** Waits for every open batch to end. */
  async collect(): Promise<void> {
    const { service, state, stop } = this.#job;
    for (const [token, { id, ticket, keys }] of [...state.batches]) {
      if (!id) throw new Error("A batch was left without its id.");
      for await (const { index, result } of service.results(id, ticket, stop.signal)) {
        const key = keys[index] ?? "";
        if (state.rows.get(key)?.waiting === token) state.record({ type: "batch_result", key, result });
      }
      await state.commit({ type: "closed", token });
    }
  }

  /** Returns how many requests were dealt with. That is 0 if the batch was too large and has to be split. */
  async #submit(requests: readonly QueuedRequest[]): Promise<number> {
    const { service, state, budget, bar, stop } = this.#job;
    const [keys, bodies] = [requests.map(({ key }) => key), requests.map(({ body }) => body)];
    const token = randomBytes(12).toString("hex");
    const ticket = { token, count: keys.length, at: Date.now(), model: bodies[0]?.model ?? "" };
    await state.commit({ type: "ticket", ticket, keys, usd: sumOf(requests, ({ usd }) => usd) });

    const submission = await service.submit(ticket, bodies, stop.signal);
    if (submission.status === "accepted") {
      await state.commit({ type: "submitted", token, id: submission.id });
      bar.inform(`Submitted ${submission.id} (${formatCount(keys.length, "request")}).`);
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
