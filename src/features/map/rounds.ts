import { randomBytes } from "node:crypto";
import type { BatchService } from "../../contract/batches.ts";
import type { Warn } from "../../contract/event.ts";
import type { RequestBody } from "../../contract/model.ts";
import { formatCount } from "../../terminal/text/format.ts";
import type { Budget } from "./budget.ts";
import type { Ledger, OpenBatch } from "./ledger.ts";

/** A batch is held in memory several times over. At this size it is also far within the API's 100,000 requests. */
const MAX_BYTES = 4_000_000;
/** A request's `custom_id` and punctuation. */
const ENVELOPE_BYTES = 80;

export interface Queued {
  readonly key: string;
  readonly body: RequestBody;
  readonly bytes: number;
  /** The money that the budget has reserved for this request. */
  readonly usd: number;
}

interface Parts {
  readonly service: BatchService;
  readonly ledger: Ledger;
  readonly budget?: Budget;
  readonly tell: Warn;
}

/** Gathers the rows' requests into batches, and the batches' results into the ledger. */
export class Rounds {
  readonly #parts: Parts;
  #queue: Queued[] = [];
  #bytes = 0;
  #submitting: Promise<void> = Promise.resolve();
  #mostRequests = Infinity;

  constructor(parts: Parts) {
    this.#parts = parts;
  }

  /** Waits while a full batch is being submitted, so that no more than about two are in memory. */
  async add(request: Queued, signal: AbortSignal): Promise<void> {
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
        queue.splice(0, await this.#submit(queue.slice(0, this.#mostRequests), signal));
    });
    return this.#submitting;
  }

  /** Looks for the batches that an earlier run was submitting when it stopped. */
  async reattach(signal: AbortSignal): Promise<void> {
    const { service, ledger, tell } = this.#parts;
    for (const { ticket, id: known } of [...ledger.batches.values()]) {
      if (!known) tell("The last run stopped while it was submitting a batch. Looking for that batch.");
      const id = known ?? (await service.find(ticket, signal));
      if (!known)
        ledger.record(id ? { type: "submitted", token: ticket.token, id } : { type: "closed", token: ticket.token });
      tell(id ? `Reattaching to ${id} (${formatCount(ticket.count, "request")}).` : "That batch was never made.");
    }
  }

  /** Waits for every open batch to end. */
  async collect(signal: AbortSignal): Promise<void> {
    for (const batch of [...this.#parts.ledger.batches.values()]) await this.#collect(batch, signal);
  }

  async #collect({ id, ticket, keys }: OpenBatch, signal: AbortSignal): Promise<void> {
    const { service, ledger } = this.#parts;
    if (!id) throw new Error("A batch was left without its id.");
    for await (const { index, result } of service.results(id, ticket, signal)) {
      const key = keys[index] ?? "";
      if (ledger.rows.get(key)?.waiting === ticket.token) ledger.record({ type: "batch_result", key, result });
    }
    ledger.record({ type: "closed", token: ticket.token });
    await ledger.log.commit();
  }

  /** Returns how many requests were dealt with. That is 0 if the batch was too large and has to be split. */
  async #submit(requests: readonly Queued[], signal: AbortSignal): Promise<number> {
    const { service, ledger, budget, tell } = this.#parts;
    const [keys, bodies] = [requests.map(({ key }) => key), requests.map(({ body }) => body)];
    const token = randomBytes(12).toString("hex");
    const ticket = { token, count: keys.length, at: Date.now(), model: bodies[0]?.model ?? "" };
    ledger.record({ type: "ticket", ticket, keys, usd: requests.reduce((sum, { usd }) => sum + usd, 0) });
    await ledger.log.commit();

    const submission = await service.submit(ticket, bodies, signal);
    if (submission.status === "accepted") {
      ledger.record({ type: "submitted", token, id: submission.id });
      await ledger.log.commit();
      tell(`Submitted ${submission.id} (${formatCount(keys.length, "request")}).`);
    } else {
      ledger.record({ type: "closed", token });
      if (submission.status === "refused") throw submission.error;
      const [key, other] = keys;
      if (other !== undefined || key === undefined) {
        this.#mostRequests = Math.ceil(keys.length / 2);
        return 0;
      }
      ledger.record({ type: "batch_result", key, result: { kind: "too-long", message: submission.error.message } });
      // The size limit is reset, because one oversized request says nothing about how many of the others fit.
      this.#mostRequests = Infinity;
    }
    for (const { usd } of requests) budget?.release(usd);
    return requests.length;
  }
}
