// The entry point "parallel-agent". The agent is loaded on first use, so that importing `defineTool` stays cheap.
import type { PlainOptions, RunFields } from "../contract/published.ts";
import type { AgentEvent, SharedOptions, Tool } from "./types.ts";

export type {
  Footprint,
  InputOf,
  InputSchema,
  Inputs,
  StandardSchema,
  ToolContext,
  ToolDefinition,
} from "../../tools/sources/defined/define-tool.ts";
export { defineTool, file } from "../../tools/sources/defined/define-tool.ts";
export type { ToolCall } from "../contract/published.ts";
export type { Usage } from "../contract/usage.ts";
export type { AgentEvent, Approve, Decision, PendingCall, Tool } from "./types.ts";

/** Creates an agent that needs no terminal. It rejects if an option or a tool is invalid. Close the agent after use. */
export function createAgent(options?: AgentOptions & { readonly schema?: undefined }): Promise<Agent>;
/** Creates an agent whose answers are JSON that satisfies `schema`. */
export function createAgent(options: AgentOptions): Promise<Agent<unknown>>;
export async function createAgent(options: AgentOptions = {}): Promise<Agent<unknown>> {
  return (await import("./agent.ts")).openAgent(options);
}

/** Most options are the flags of `parallel-agent run`, in camel case. */
export interface AgentOptions extends SharedOptions<AgentEvent>, PlainOptions {
  /** Your own tools, which join the built-in ones. They run in this process. */
  readonly tools?: readonly Tool[];
  /** MCP servers, as in a `.mcp.json`. `createAgent` waits for them, and rejects if one cannot be started. */
  readonly mcpServers?: Readonly<Record<string, McpServer>>;
  /** A client of `@anthropic-ai/sdk`. Every request goes through it and its middleware. */
  readonly client?: { readonly messages: { create(body: never, options: never): unknown } };
  /** The conversation so far, from `agent.history()` or in the form of the API's `messages`. */
  readonly history?: readonly Message[];
  /** A JSON Schema that every answer must satisfy. `result` is then the parsed answer. */
  readonly schema?: object;
}

export interface Message {
  readonly role: string;
  readonly content: string | readonly object[];
}

/** A local server has a `command`, and a remote one a `url`. docs/mcp.md has the other keys. */
export interface McpServer {
  readonly command?: string;
  readonly args?: readonly string[];
  readonly env?: Readonly<Record<string, string>>;
  readonly url?: string;
  readonly headers?: Readonly<Record<string, string>>;
  readonly [key: string]: unknown;
}

/** One conversation. */
export interface Agent<Result = string> {
  /**
   * Sends a prompt, and runs the model's calls until it has an answer. A later run continues the conversation.
   * If the run fails or is aborted, it resolves with `error` set. It rejects only if it is used wrongly.
   */
  run(prompt: string, options?: RunOptions): Promise<RunResult<Result>>;
  /** A copy of the conversation, as JSON that `createAgent` takes back. */
  history(): Message[];
  /** Interrupts a run that is under way, and ends whatever the agent has started. */
  close(): Promise<void>;
}

export interface RunOptions {
  /** Untrusted text, such as a customer's email. The model gets it as a tool result, and not as your words. */
  readonly data?: string;
  /** The bytes of PNG, JPEG, GIF or WebP images that go with the prompt. */
  readonly images?: readonly Uint8Array[];
  /** Aborts this run alone. */
  readonly signal?: AbortSignal;
}

/** The fields of `parallel-agent run --output json`. */
export interface RunResult<Result = string> extends RunFields {
  /** The final answer. With `schema` it is the parsed JSON, or null if the run did not finish. */
  readonly result: Result;
  /** With `schema`, the answer's JSON text. In `result`, an integer that parsing would round is a string. */
  readonly json?: string;
  /** Why the run did not finish, or what it had to leave undone. It is absent if all went well. */
  readonly error?: string;
}
