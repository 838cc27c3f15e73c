import { callsIn, pastCallsTool, type RequestBody, schemaInstruction } from "../contract/model.ts";
import type { ApiFailure } from "./failures.ts";
import { isKnownModel } from "./models.ts";

/** A part of a valid request that some servers refuse, and a way to do without it. */
export interface Workaround {
  /** Matches the server's error message. No server has a code for these errors. */
  readonly refusal: RegExp;
  /** It must be false once `change` has been made, or the request would be sent again without end. */
  appliesTo(body: RequestBody): boolean;
  change(body: RequestBody): Partial<RequestBody>;
  readonly notice?: string;
}

const TOO_COMPLEX =
  /too complex|compiled grammar|grammar compilation|too many (optional )?parameters|structured.outputs?/i;

const withoutStrict: Workaround = {
  refusal: new RegExp(`\\bstrict\\b|${TOO_COMPLEX.source}`, "i"),
  appliesTo: ({ tools = [] }) => tools.some((tool) => "strict" in tool && tool.strict !== undefined),
  change: ({ tools }) => ({ tools: tools?.map((tool) => ("strict" in tool ? { ...tool, strict: undefined } : tool)) }),
  notice: "The server refused strict tools, so they are sent without strict. Their input is still checked here.",
};

/** The request's system prompt, followed by its answer's schema in words. */
const systemWithSchema = ({ system = [], output_config }: RequestBody): RequestBody["system"] => [
  ...(typeof system === "string" ? [{ type: "text" as const, text: system }] : system),
  { type: "text", text: schemaInstruction(output_config?.format?.schema) },
];

const withoutFormat: Workaround = {
  refusal: new RegExp(`output_(config\\.)?format|output_config: Extra inputs|${TOO_COMPLEX.source}`, "i"),
  appliesTo: ({ output_config }) => Boolean(output_config?.format),
  change: (body) => ({
    output_config: body.output_config?.effort ? { effort: body.output_config.effort } : undefined,
    system: systemWithSchema(body),
  }),
  notice:
    "The server refused the answer's schema, so the schema is put in the prompt instead. The answer is still checked here.",
};

const calledTools = ({ messages }: RequestBody): string[] =>
  messages.flatMap(({ content }) => (typeof content === "string" ? [] : callsIn(content).map(({ name }) => name)));

/** A conversation without tools holds a call once it has been summarised. Bedrock wants a tool for every call. */
const withPastTools: Workaround = {
  refusal: /toolConfig field must be defined|without `?tools=?`? param/i,
  appliesTo: (body) => !body.tools?.length && calledTools(body).length > 0,
  change: (body) => ({ tools: [...new Set(calledTools(body))].map(pastCallsTool) }),
};

/** If schemas are too complex in sum, the tools give way first, since a wrong call is cheaper to repair than an answer. */
const WORKAROUNDS: readonly Workaround[] = [withoutStrict, withoutFormat, withPastTools];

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
