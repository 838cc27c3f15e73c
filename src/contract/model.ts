import type { ContentBlockParam, MessageCreateParamsBase, ToolUnion } from "@anthropic-ai/sdk/resources/messages";
import type { Call } from "./call.ts";
import type { RefusedBlocks } from "./errors.ts";
import type { Emit } from "./event.ts";
import type { Usage } from "./usage.ts";

export type Block = ContentBlockParam;

export interface Message {
  readonly role: "user" | "assistant";
  readonly content: Block[];
}

/** What stands ahead of the messages in every request. */
export interface Prefix {
  readonly system: string;
  readonly tools: ToolUnion[];
}

/** The fields of a request that may change freely from one request to the next. */
export type RequestOptions = Pick<
  MessageCreateParamsBase,
  "model" | "max_tokens" | "tool_choice" | "thinking" | "output_config" | "speed"
>;

export type RequestBody = Omit<MessageCreateParamsBase, "stream">;

/** The port through which the model is reached. */
export interface Model {
  /** Retries what can be retried. Rejects with a message fit for the user, or when the signal aborts. */
  send(body: RequestBody, watcher: ReplyWatcher): Promise<Reply>;
}

export interface ReplyWatcher {
  readonly signal: AbortSignal;
  readonly emit: Emit;
  /** The ids of the conversation's earlier calls. No call of the reply is given one of them. */
  readonly usedCallIds?: ReadonlySet<string>;
  /** A block is provably whole, though its reply is not. Blocks come in order; a model need not report them all. */
  onBlock?(block: Block): void;
  /** The attempt is given up, and the blocks that it reported with it. `usage` is what it is known to have cost. */
  onAbandon?(usage: Usage): Promise<void>;
}

export interface Reply {
  readonly content: Block[];
  readonly stopReason: string;
  /** The API's explanation of a refusal. */
  readonly explanation?: string;
  readonly usage: Usage;
  /** The size of the prompt and the reply. With server tools, `usage` sums several rounds and is larger. */
  readonly contextTokens: number;
}

/** Whether the model wrote all that it meant to. Some gateways report `end_turn` for a reply that has calls. */
export const isComplete = (stopReason: string): boolean =>
  ["tool_use", "end_turn", "stop_sequence"].includes(stopReason);

export function callsIn(content: readonly Block[]): Call[] {
  return content.flatMap((block) =>
    block.type === "tool_use"
      ? [{ id: block.id, name: block.name, input: block.input, toolset: block.toolset_name ?? undefined }]
      : [],
  );
}

/** A cited answer comes in many blocks, which join with nothing between. Other blocks part paragraphs. */
export function textIn(content: readonly Block[]): string {
  let words = "";
  for (const [index, block] of content.entries()) {
    if (block.type !== "text") continue;
    // A blank block by itself only keeps the place of the thinking after it.
    if (!block.text.trim() && content[index - 1]?.type !== "text" && content[index + 1]?.type !== "text") continue;
    words += words && content[index - 1]?.type !== "text" ? `\n\n${block.text}` : block.text;
  }
  return words;
}

/** Defines a tool that the history holds a call of, but that is not on offer. Some servers refuse the history otherwise. */
export function pastCallsTool(name: string): ToolUnion {
  const description = "This tool has already given its result. Do not call it again.";
  return { name, description, input_schema: { type: "object", properties: {} } };
}

export const PROVIDERS = ["anthropic", "bedrock", "vertex", "foundry"] as const;
export type Provider = (typeof PROVIDERS)[number];

export const EFFORTS = ["low", "medium", "high", "xhigh", "max"] as const;

/** No text averages more bytes to a token than this, so what has more cannot fit. */
export const MAX_BYTES_PER_TOKEN = 8;

/** A condition on the answer that ends a turn, such as a JSON Schema. */
export interface AnswerRule {
  check(messages: readonly Message[]): CheckedAnswer;
  /** Is called with the mismatch each time that the model is asked for a repair. */
  onRepair?(mismatch: string): void;
}

export type CheckedAnswer =
  | { readonly text: string }
  /** `mismatch` is for the user, and `repairRequest` is for the model. */
  | { readonly mismatch: string; readonly repairRequest: string };

/** Asks for the schema in words, for when the API cannot enforce it. */
export const schemaInstruction = (schema: unknown): string =>
  `Your final answer must be one JSON value, with nothing around it, that satisfies this JSON Schema:\n${JSON.stringify(schema)}`;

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
