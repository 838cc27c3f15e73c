import { setTimeout as sleep } from "node:timers/promises";
import type { Model } from "../contract/model.ts";
import { Assembler } from "./assemble.ts";
import { type Endpoint, NO_SDK_RETRIES } from "./endpoint.ts";
import { explain } from "./failures.ts";
import { factsOf } from "./models.ts";
import type { Pace } from "./pace.ts";
import { replyEvents } from "./reply-events.ts";
import { planRetry } from "./retry.ts";
import { failureOf } from "./sdk-errors.ts";

/** The model port on the streaming Messages API. Conversations that run side by side share a `pace`. */
export function streamingModel(endpoint: Endpoint, pace?: Pace): Model {
  const { client, prices, limits } = endpoint;
  return {
    async send(body, watcher) {
      const { signal, emit } = watcher;
      const tell = (text: string): void => emit({ type: "notice", level: "info", text });
      let [failures, repliesSeen] = [0, pace?.replies];
      for (let attempt = 1; ; attempt++) {
        await pace?.enter(signal);
        const assembler = new Assembler(watcher, factsOf(body.model, prices));
        const sent = limits.adapt(body);
        try {
          const request = client.messages.create({ ...sent, stream: true }, { ...NO_SDK_RETRIES, signal });
          const { data, response } = await request.withResponse();
          for await (const event of replyEvents(data, response)) {
            assembler.take(event);
            pace?.warm();
          }
          const reply = assembler.finish();
          pace?.leave(true);
          return reply;
        } catch (error) {
          const failure = failureOf(error);
          const retry = planRetry(failure, failures + 1);
          if (retry?.rateLimited) pace?.slow(retry.waitMs);
          pace?.leave(false);
          // A 429 does not count against this request's retries as long as other requests are getting through.
          if (!retry?.rateLimited || pace?.replies === repliesSeen) failures++;
          repliesSeen = pace?.replies;
          await watcher.onAbandon?.(assembler.usage);
          signal.throwIfAborted();
          if (failure.kind === "api" && limits.learn(failure, sent, tell)) continue;
          if (!retry) throw explain(failure, endpoint);
          emit({ type: "retry", attempt, waitMs: retry.waitMs, reason: retry.reason });
          await sleep(retry.waitMs, undefined, { signal });
        }
      }
    },
  };
}
