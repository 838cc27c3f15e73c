import type { Reply, RequestBody } from "./model.ts";

/** The port through which the Message Batches API is reached. Every method retries what can be retried. */
export interface BatchService {
  submit(ticket: BatchIdentity, bodies: readonly RequestBody[], signal: AbortSignal): Promise<Submission>;
  /** The id of the batch that was made for this ticket, if one was. It may have to wait for batches to end. */
  find(ticket: BatchIdentity, signal: AbortSignal): Promise<string | undefined>;
  /** Waits for the batch to end. Results come in any order, and may come twice. */
  results(
    id: string,
    ticket: BatchIdentity,
    signal: AbortSignal,
  ): AsyncIterable<{ index: number; result: BatchResult }>;
  cancel(id: string): Promise<void>;
}

/** What is known of a batch before it is submitted, and enough to recognise it by afterwards. */
export interface BatchIdentity {
  /** Random. Each request's `custom_id` is this and the request's index. */
  readonly token: string;
  readonly count: number;
  /** Milliseconds since 1970. */
  readonly at: number;
  readonly model: string;
}

/** After `too-large` and `refused` it is certain that no batch was made. */
export type Submission =
  | { readonly status: "accepted"; readonly id: string }
  | { readonly status: "too-large" | "refused"; readonly error: Error };

export type BatchResult =
  | { readonly kind: "reply"; readonly reply: Reply }
  /** `passing`: the same request may well succeed in another batch. None of these is billed. */
  | { readonly kind: "passing" | "too-long" | "failed"; readonly message: string };
