import { setTimeout as sleep } from "node:timers/promises";
import type { Message, RawMessageStreamEvent } from "@anthropic-ai/sdk/resources/messages";
import type { Model } from "../contract/model.ts";
import { Assembler, withBoundedInput } from "./assemble.ts";
import { type Endpoint, NO_SDK_RETRIES } from "./client.ts";
import { failureOf, readStream } from "./failures.ts";
import { factsOf } from "./models.ts";
import { explain, isRateLimit, retryWait } from "./retry.ts";

/** The model port on the streaming Messages API. Conversations that run side by side share a `throttle`. */
export function streamingModel(endpoint: Endpoint, throttle?: RequestThrottle): Model {
  const { client, prices, limits } = endpoint;
  return {
    async send(body, watcher) {
      const { signal, emit } = watcher;
      const facts = factsOf(body.model, prices);
      const headers = betaHeaders(body.speed === "fast" ? facts.fast?.beta : undefined);
      const tell = (text: string): void => emit({ type: "notice", level: "info", text });
      let [failures, repliesSeen] = [0, throttle?.replies];
      for (let attempt = 1; ; attempt++) {
        await throttle?.enter(signal);
        const assembler = new Assembler(watcher, facts, { speed: body.speed, isRetry: attempt > 1 });
        const sent = limits.adapt(body);
        try {
          const request = client.messages.create({ ...sent, stream: true }, { ...NO_SDK_RETRIES, signal, headers });
          const { data, response } = await request.withResponse();
          for await (const event of replyEvents(data, response)) {
            assembler.take(event);
            throttle?.warm();
          }
          const reply = assembler.finish();
          throttle?.leave(true);
          return reply;
        } catch (error) {
          const failure = failureOf(error);
          const waitMs = retryWait(failure, failures + 1);
          const isThrottled = waitMs !== undefined && isRateLimit(failure);
          if (isThrottled) throttle?.slow(waitMs);
          throttle?.leave(false);
          // A 429 does not count against this request's retries as long as other requests are getting through.
          if (!isThrottled || throttle?.replies === repliesSeen) failures++;
          repliesSeen = throttle?.replies;
          await watcher.onAbandon?.(assembler.usage);
          signal.throwIfAborted();
          if (failure.kind === "api" && limits.learn(failure, sent, tell)) continue;
          if (waitMs === undefined) throw explain(failure, endpoint);
          emit({ type: "retry", attempt, waitMs, reason: failure.reason });
          await sleep(waitMs, undefined, { signal });
        }
      }
    },
  };
}

/** A request's header replaces the client's, so the betas that the user has set are repeated in it. */
function betaHeaders(beta: string | undefined): Record<string, string> | undefined {
  const own = /^\s*anthropic-beta\s*:(.*)/im.exec(process.env.ANTHROPIC_CUSTOM_HEADERS ?? "")?.[1]?.trim();
  return beta ? { "anthropic-beta": own ? `${own},${beta}` : beta } : undefined;
}

/** Closing a stream before its last byte has arrived would also close the connection, which the next request can use. */
const CLOSE_DELAY_MS = 100;

/**
 * Yields the events of a reply up to `message_stop`. What follows is never parsed: OpenRouter sends a line that is not
 * JSON, and other gateways keep the stream open. A server that ignores `stream` and sends one message works too.
 */
async function* replyEvents(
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
  // A body that is an error, despite the status 200, gets the fields of the SDK's error for such an event.
  const errorFields = { status: undefined, error: body, headers: response.headers };
  if (body?.error) throw Object.assign(new Error("The server gave no reason"), errorFields);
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
      const partial_json = JSON.stringify(withBoundedInput(block).input ?? {});
      yield { type: "content_block_delta", index, delta: { type: "input_json_delta", partial_json } };
    }
    yield { type: "content_block_stop", index };
  }
  yield { type: "message_delta", delta: message, usage: message.usage };
  yield { type: "message_stop" };
}

/**
 * Decides when the requests of many conversations may go. The first goes alone, since a cache entry can be read only
 * once the reply that writes it has begun. A 429 pauses all of them and halves the number of concurrent requests,
 * and successes raise it again.
 */
export class RequestThrottle {
  /** Whole replies so far. */
  replies = 0;
  readonly #waiting = new Set<() => void>();
  #isWarm = false;
  #window = Infinity;
  #inFlight = 0;
  #pausedUntil = 0;
  #pause: NodeJS.Timeout | undefined;

  /** Resolves when a request may be sent. `leave` must follow. */
  enter(signal: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const go = (): void => {
        signal.removeEventListener("abort", giveUp);
        resolve();
      };
      const giveUp = (): void => {
        this.#waiting.delete(go);
        this.#admit();
        reject(signal.reason);
      };
      signal.addEventListener("abort", giveUp, { once: true });
      this.#waiting.add(go);
      this.#admit();
    });
  }

  warm(): void {
    if (this.#isWarm) return;
    this.#isWarm = true;
    this.#admit();
  }

  /** Call this before `leave()` after a 429. */
  slow(waitMs: number): void {
    // The requests that were in flight together are one warning, not many.
    if (!this.#pause && this.#isWarm) this.#window = Math.max(1, Math.min(this.#window, this.#inFlight) / 2);
    this.#pausedUntil = Math.max(this.#pausedUntil, performance.now() + waitMs);
    clearTimeout(this.#pause);
    this.#pause = setTimeout(() => {
      this.#pause = undefined;
      this.#admit();
    }, this.#pausedUntil - performance.now());
    this.#admit();
  }

  leave(succeeded: boolean): void {
    this.#inFlight--;
    if (succeeded) {
      this.replies++;
      this.#window += 1 / this.#window;
    }
    this.#admit();
  }

  #admit(): void {
    // A pause keeps the process alive only while a request is waiting for its end.
    if (this.#waiting.size > 0) this.#pause?.ref();
    else this.#pause?.unref();
    for (const go of this.#waiting) {
      if (this.#pause || this.#inFlight + 1 > (this.#isWarm ? this.#window : 1)) return;
      this.#waiting.delete(go);
      this.#inFlight++;
      go();
    }
  }
}
