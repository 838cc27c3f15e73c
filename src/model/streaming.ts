import { setTimeout as sleep } from "node:timers/promises";
import type Anthropic from "@anthropic-ai/sdk";
import type { Model } from "../contract/model.ts";
import type { Price } from "../contract/usage.ts";
import { Assembler } from "./assemble.ts";
import { explain, retryAfter } from "./failures.ts";
import { factsOf } from "./models.ts";
import type { Pace } from "./pace.ts";

/** The model port on the streaming Messages API. Conversations that run side by side share a `pace`. */
export function streamingModel(client: Anthropic, prices?: Readonly<Record<string, Price>>, pace?: Pace): Model {
  return {
    async send(body, watcher) {
      const { signal, emit } = watcher;
      let [failures, repliesSeen] = [0, pace?.replies];
      for (let attempt = 1; ; attempt++) {
        await pace?.enter(signal);
        const assembler = new Assembler(watcher, factsOf(body.model, prices));
        try {
          const stream = await client.messages.create({ ...body, stream: true }, { signal });
          for await (const event of stream) {
            assembler.take(event);
            pace?.warm();
          }
          const reply = assembler.finish();
          pace?.leave(true);
          return reply;
        } catch (error) {
          const retry = retryAfter(error, failures + 1);
          if (retry?.rateLimited) pace?.slow(retry.waitMs);
          pace?.leave(false);
          // While other requests get through, a 429 only says that it was not this one's turn.
          if (!retry?.rateLimited || pace?.replies === repliesSeen) failures++;
          repliesSeen = pace?.replies;
          await watcher.onAbandon?.(assembler.usage);
          signal.throwIfAborted();
          if (!retry) throw explain(error);
          emit({ type: "retry", attempt, waitMs: retry.waitMs, reason: retry.reason });
          await sleep(retry.waitMs, undefined, { signal });
        }
      }
    },
  };
}
