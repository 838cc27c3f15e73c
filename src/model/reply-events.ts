import type { Message, RawMessageStreamEvent } from "@anthropic-ai/sdk/resources/messages";
import { inputExcess, refusedInput } from "../contract/json-limits.ts";
import { ErrorBody, readStream } from "./sdk-errors.ts";

/** Closing a stream before its last byte has arrived would also close the connection, which the next request can use. */
const CLOSE_DELAY_MS = 100;

/**
 * Yields the events of a reply up to `message_stop`. What follows is never parsed: OpenRouter sends a line that is not
 * JSON, and other gateways keep the stream open. A server that ignores `stream` and sends one message works too.
 */
export async function* replyEvents(
  stream: AsyncIterable<RawMessageStreamEvent>,
  response: Response,
): AsyncGenerator<RawMessageStreamEvent> {
  // Some servers label a stream as JSON, so the body is read as a stream first in any case.
  let copy = response.headers.get("content-type")?.includes("json") ? response.clone() : undefined;
  const events = readStream(stream);
  let closeDelay = 0;
  try {
    // A `for await` loop would close the stream as soon as it is left.
    for (let next = await events.next(); !next.done; next = await events.next()) {
      copy = undefined;
      yield next.value;
      if (next.value.type !== "message_stop") continue;
      closeDelay = CLOSE_DELAY_MS;
      return;
    }
  } finally {
    setTimeout(() => events.return(undefined).catch(() => {}), closeDelay).unref();
  }
  if (!copy) return;
  const body: Message & { error?: unknown } = JSON.parse(await copy.text());
  if (body?.error) throw new ErrorBody(body, response.headers);
  if (Array.isArray(body?.content)) yield* eventsOf(body);
}

/** The events that would have streamed this message. */
function* eventsOf(message: Message): Generator<RawMessageStreamEvent> {
  yield { type: "message_start", message };
  for (const [index, block] of message.content.entries()) {
    if (block.type === "text") {
      yield { type: "content_block_start", index, content_block: { ...block, text: "" } };
      yield { type: "content_block_delta", index, delta: { type: "text_delta", text: block.text } };
    } else yield { type: "content_block_start", index, content_block: block };
    if (block.type === "tool_use") {
      const excess = inputExcess(block.input);
      const partial_json = JSON.stringify(excess ? refusedInput(excess) : (block.input ?? {}));
      yield { type: "content_block_delta", index, delta: { type: "input_json_delta", partial_json } };
    }
    yield { type: "content_block_stop", index };
  }
  yield { type: "message_delta", delta: message, usage: message.usage };
  yield { type: "message_stop" };
}
