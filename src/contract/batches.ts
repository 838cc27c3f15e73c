import type { RefusedBlocks } from "./errors.ts";
import type { Reply } from "./model.ts";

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

/** The kind of a failure that may not happen again in another batch. Saved jobs hold this value, so it cannot change. */
export const TRANSIENT = "passing";

export type BatchResult =
  | { readonly kind: "reply"; readonly reply: Reply }
  /** None of these is billed. */
  | {
      readonly kind: typeof TRANSIENT | "too-long" | "failed";
      readonly message: string;
      readonly refused?: RefusedBlocks;
    };
