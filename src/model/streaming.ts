import { setTimeout as sleep } from "node:timers/promises";
import type Anthropic from "@anthropic-ai/sdk";
import type { Model } from "../contract/model.ts";
import type { Price } from "../contract/usage.ts";
import { Assembler } from "./assemble.ts";
import { explain, retryAfter } from "./failures.ts";
import { factsOf } from "./models.ts";

/** The model port on the streaming Messages API. */
export function streamingModel(client: Anthropic, prices?: Readonly<Record<string, Price>>): Model {
  return {
    async send(body, watcher) {
      const { signal, emit } = watcher;
      for (let attempt = 1; ; attempt++) {
        const assembler = new Assembler(watcher, factsOf(body.model, prices));
        try {
          const stream = await client.messages.create({ ...body, stream: true }, { signal });
          for await (const event of stream) assembler.take(event);
          return assembler.finish();
        } catch (error) {
          await watcher.onAbandon?.(assembler.usage);
          signal.throwIfAborted();
          const retry = retryAfter(error, attempt);
          if (!retry) throw explain(error);
          emit({ type: "retry", attempt, waitMs: retry.waitMs, reason: retry.reason });
          await sleep(retry.waitMs, undefined, { signal });
        }
      }
    },
  };
}
