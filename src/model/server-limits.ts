import { callsIn, pastCallsTool, type RequestBody, schemaInstruction } from "../contract/model.ts";
import type { Failure } from "./failures.ts";
import { isKnownModel } from "./models.ts";

/** A part of a valid request that some servers refuse, and a way to do without it. */
interface Workaround {
  /** Matches the server's error message. No server has a code for these errors. */
  readonly refusal: RegExp;
  /** It must give nothing once its change has been made, or the request would be sent again without end. */
  changeFor(body: RequestBody): Partial<RequestBody> | undefined;
  readonly notice?: string;
}

const TOO_COMPLEX =
  /too complex|compiled grammar|grammar compilation|too many (optional )?parameters|structured.outputs?/i;

/** If schemas are too complex in sum, the tools give way first, since a wrong call is cheaper to repair than an answer. */
const WORKAROUNDS: readonly Workaround[] = [
  {
    refusal: new RegExp(`\\bstrict\\b|${TOO_COMPLEX.source}`, "i"),
    changeFor({ tools }) {
      if (!tools?.some((tool) => "strict" in tool && tool.strict !== undefined)) return undefined;
      return { tools: tools.map((tool) => ("strict" in tool ? { ...tool, strict: undefined } : tool)) };
    },
    notice: "The server refused strict tools, so they are sent without strict. Their input is still checked here.",
  },
  {
    refusal: new RegExp(`output_(config\\.)?format|output_config: Extra inputs|${TOO_COMPLEX.source}`, "i"),
    changeFor(body) {
      const { format, effort } = body.output_config ?? {};
      return format ? { output_config: effort ? { effort } : undefined, system: systemWithSchema(body) } : undefined;
    },
    notice:
      "The server refused the answer's schema, so the schema is put in the prompt instead. The answer is still checked here.",
  },
  {
    // A conversation without tools holds a call once it has been summarised. Bedrock wants a tool for every call.
    refusal: /toolConfig field must be defined|without `?tools=?`? param/i,
    changeFor({ tools, messages }) {
      if (tools?.length) return undefined;
      const calls = messages.flatMap(({ content }) => (typeof content === "string" ? [] : callsIn(content)));
      return calls.length > 0 ? { tools: [...new Set(calls.map(({ name }) => name))].map(pastCallsTool) } : undefined;
    },
  },
];

/** The request's system prompt, followed by its answer's schema in words. */
const systemWithSchema = ({ system = [], output_config }: RequestBody): RequestBody["system"] => [
  ...(typeof system === "string" ? [{ type: "text" as const, text: system }] : system),
  { type: "text", text: schemaInstruction(output_config?.format?.schema) },
];

/** On a server that counts `max_tokens` against its window, a reply gets at most this share of the window. */
const REPLY_SHARE = 1 / 4;

interface Learned {
  readonly workarounds: Set<Workaround>;
  /** The window that the server has stated in an error, if it has. */
  contextWindow?: number;
  maxTokens?: number;
}

/** What a server's refusals have shown about each of its models. It lasts as long as the agent. */
export class ServerLimits {
  readonly #byModel = new Map<string, Learned>();

  /** Rewrites a request so that it avoids what the server has refused before. */
  adapt(body: RequestBody): RequestBody {
    const { workarounds, maxTokens = Infinity } = this.of(body.model);
    const adapted = { ...body, max_tokens: Math.min(body.max_tokens, maxTokens) };
    for (const { changeFor } of workarounds) Object.assign(adapted, changeFor(adapted));
    // Servers of other models, such as llama.cpp, may drop the format without an error, so the prompt states it too.
    if (adapted.output_config?.format && !isKnownModel(body.model)) adapted.system = systemWithSchema(adapted);
    return adapted;
  }

  /**
   * Learns from the refusal of the request `sent`. It returns true if `adapt` now avoids the cause, so that the
   * request is worth sending again. `tell` gets one sentence for each new finding.
   */
  learn(failure: Failure, sent: RequestBody, tell: (text: string) => void): boolean {
    const learned = this.of(sent.model);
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

    const workaround = WORKAROUNDS.find(({ refusal, changeFor }) => refusal.test(failure.reason) && changeFor(sent));
    if (!workaround) return false;
    if (workaround.notice && !learned.workarounds.has(workaround)) tell(workaround.notice);
    learned.workarounds.add(workaround);
    return true;
  }

  /** What is known so far about this model's server. */
  of(model: string): Learned {
    const learned = this.#byModel.get(model) ?? { workarounds: new Set() };
    this.#byModel.set(model, learned);
    return learned;
  }
}
