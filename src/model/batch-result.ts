import type { MessageBatchResult } from "@anthropic-ai/sdk/resources/messages";
import { type BatchResult, TRANSIENT } from "../contract/batches.ts";
import type { Block } from "../contract/model.ts";
import { promptTokens } from "../contract/usage.ts";
import { withBoundedInput } from "./bounded-input.ts";
import { usageOf } from "./cost.ts";
import type { ModelFacts } from "./models.ts";
import { isRefusedMedia, isTooLong } from "./refusals.ts";
import { isTransient } from "./retry.ts";
import { type ApiFailure, apiFailureOf } from "./sdk-errors.ts";

export const BATCH_DISCOUNT = 0.5;

/** Converts one line of a Message Batch's results. `canAvoid` says whether the next request will avoid an error's cause. */
export function batchResultOf(
  result: MessageBatchResult,
  facts: ModelFacts,
  canAvoid: (failure: ApiFailure) => boolean,
): BatchResult {
  switch (result.type) {
    case "succeeded": {
      const { message } = result;
      const usage = usageOf(message.usage, facts, BATCH_DISCOUNT);
      // An escaped half of a surrogate pair would make every later request invalid.
      const content: Block[] = JSON.parse(JSON.stringify(message.content.map(withBoundedInput)), (_, value) =>
        typeof value === "string" ? value.toWellFormed() : value,
      );
      // With server tools the usage sums several rounds, and says nothing of the context's size.
      const isSummed = content.some(({ type }) => type === "server_tool_use");
      const reply = {
        content,
        stopReason: message.stop_reason ?? "none",
        explanation: message.stop_details?.explanation ?? undefined,
        usage,
        contextTokens: (isSummed ? 0 : promptTokens(usage)) + usage.output_tokens,
      };
      return { kind: "reply", reply };
    }
    case "errored": {
      const { type, message } = result.error.error;
      const text = `The batch gave ${type}: ${message.replace(/\.?$/, ".")}`;
      const failure = apiFailureOf(result.error, message);
      if (isTransient(failure) || canAvoid(failure)) return { kind: TRANSIENT, message: text };
      const refusal = { ...failure, status: 400 };
      return isTooLong(refusal) || isRefusedMedia(refusal)
        ? { kind: "too-long", message: failure.reason }
        : { kind: "failed", message: text };
    }
    case "expired":
      return { kind: TRANSIENT, message: "The batch expired before the API processed this request." };
    default:
      // Somebody canceled the batch on purpose, so the request is not sent again automatically.
      return { kind: "failed", message: `The request was ${result.type} in its batch.` };
  }
}
