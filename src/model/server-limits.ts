import type { RequestBody } from "../contract/model.ts";
import { isKnownModel } from "./models.ts";
import type { ApiFailure } from "./sdk-errors.ts";
import { systemWithSchema, WORKAROUNDS, type Workaround } from "./workarounds.ts";

/** On a server that counts `max_tokens` against its window, a reply gets at most this share of the window. */
const REPLY_SHARE = 1 / 4;

interface Learned {
  readonly workarounds: Set<Workaround>;
  contextWindow?: number;
  maxTokens?: number;
}

/** What a server's refusals have shown about each of its models. It lasts as long as the agent. */
export class ServerLimits {
  readonly #byModel = new Map<string, Learned>();

  /** The window that the server has stated in an error, if it has. */
  contextWindow(model: string): number | undefined {
    return this.#byModel.get(model)?.contextWindow;
  }

  /** Rewrites a request so that it avoids what the server has refused before. */
  adapt(body: RequestBody): RequestBody {
    const { workarounds, maxTokens = Infinity } = this.#learned(body.model);
    let adapted = { ...body, max_tokens: Math.min(body.max_tokens, maxTokens) };
    for (const workaround of workarounds)
      if (workaround.appliesTo(adapted)) adapted = { ...adapted, ...workaround.change(adapted) };
    // Servers of other models, such as llama.cpp, may drop the format without an error, so the prompt states it too.
    if (adapted.output_config?.format && !isKnownModel(body.model)) adapted.system = systemWithSchema(adapted);
    return adapted;
  }

  /**
   * Learns from the refusal of the request `sent`. It returns true if `adapt` now avoids the cause, so that the
   * request is worth sending again. `tell` gets one sentence for each new finding.
   */
  learn(failure: ApiFailure, sent: RequestBody, tell: (text: string) => void): boolean {
    const learned = this.#learned(sent.model);
    // llama.cpp states its window in a field, and vLLM and OpenRouter in the message.
    const stated = Number(/maximum context length is (\d+)/i.exec(failure.reason)?.[1]);
    learned.contextWindow = stated || failure.contextWindow || learned.contextWindow;
    const maxTokens = Math.ceil(stated * REPLY_SHARE);
    if (maxTokens > 0 && sent.max_tokens > maxTokens) {
      if (learned.maxTokens !== maxTokens)
        tell(`The server's context window is ${stated} tokens, so a reply is limited to ${maxTokens}.`);
      learned.maxTokens = maxTokens;
      return true;
    }

    const workaround = WORKAROUNDS.find(({ refusal, appliesTo }) => refusal.test(failure.reason) && appliesTo(sent));
    if (!workaround) return false;
    if (workaround.notice && !learned.workarounds.has(workaround)) tell(workaround.notice);
    learned.workarounds.add(workaround);
    return true;
  }

  #learned(model: string): Learned {
    const learned = this.#byModel.get(model) ?? { workarounds: new Set() };
    this.#byModel.set(model, learned);
    return learned;
  }
}
