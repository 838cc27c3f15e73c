// The types that both entry points publish. They import no other package, so a user's compiler needs neither a
// particular version of the SDK nor any of our dependencies.
import type { Footprint, ToolContext, ToolDefinition } from "../../tools/sources/defined/define-tool.ts";

/** What `defineTool` returns, whatever its input is. */
export interface Tool extends Omit<ToolDefinition, "run" | "footprint"> {
  footprint?(input: never): Footprint | Promise<Footprint>;
  run(input: never, context: ToolContext): unknown;
}

/** One use of a tool, as the model asked for it. */
export interface Call {
  readonly id: string;
  readonly name: string;
  readonly input: unknown;
  /** For one value of an `each` list, the id of the call that passed the list. */
  readonly parent?: string;
  /** `browser` or `computer`, for a member of that toolset. */
  readonly toolset?: string;
}

/** A call that waits for approval. Its texts come from the model, so escape them before you show them. */
export interface PendingCall extends Call {
  /** The call's main values on one line, such as a path, a command or a host. */
  readonly summary: string;
  /** Exactly what would run, or the diff of an edit. */
  readonly preview: string;
  /** Set if there is a special reason to ask, such as `reads a secret: .env`. */
  readonly concern?: string;
  /** The id of the delegated task that made the call. */
  readonly task?: string;
  /** A program has yet to make this call, and may never make it. No event has its id. */
  readonly rehearsed?: true;
}

/** The model is told the `reason` of a denial, so that it can do something else. */
export type Decision = boolean | { readonly approved: boolean; readonly reason?: string };

/**
 * Decides about the calls that would ask. Return one decision for all of them, or a list with one for each. If it throws
 * or returns anything else, none is approved. `signal` aborts when the answer is no longer needed.
 */
export type Approve = (
  calls: readonly PendingCall[],
  context: { readonly signal: AbortSignal },
) => Decision | readonly Decision[] | Promise<Decision | readonly Decision[]>;

/** Where a call stands. The last four statuses are final, and only `done` is a success. */
export interface CallState {
  readonly status: "waiting" | "asking" | "running" | "done" | "failed" | "skipped" | "denied";
  /** The ids of the calls that a waiting call waits for. */
  readonly on?: readonly string[];
  readonly is_error?: boolean;
  /** The text of the call's result. */
  readonly output?: string;
  /** How long the call ran, in milliseconds. */
  readonly ms?: number;
}

/** What happens while a batch runs. Later versions may add types, so ignore those that you do not know. */
export type BatchEvent =
  | ({ readonly type: "call" } & Call)
  | ({ readonly type: "call_state"; readonly id: string } & CallState)
  /** A running tool has reported a line of progress. */
  | { readonly type: "call_progress"; readonly id: string; readonly line: string }
  /** Something that the command line would print on stderr. */
  | { readonly type: "notice"; readonly level: "info" | "warning"; readonly text: string };

/** The options that `runBatch` and `createAgent` share. */
export interface SharedOptions<Event> {
  /** Without it, every call that would ask is denied. */
  readonly approve?: Approve;
  /** When it aborts, no further call starts, and the signals of the running calls abort. */
  readonly signal?: AbortSignal;
  /** It only watches. What it throws is ignored, and a promise that it returns is not awaited. */
  readonly onEvent?: (event: Event) => unknown;
  /** `auto`, the default, orders calls by footprint. `sequential` runs one at a time, and `parallel` all at once. */
  readonly strategy?: "auto" | "sequential" | "parallel";
  /** The most calls that run at once. The default is 32. */
  readonly concurrency?: number;
  /** The workspace, from which relative paths start. The default is the current folder. */
  readonly cwd?: string;
  /** Whether the model may call the tools from JavaScript. For `createAgent` the default is true if there are `tools`. */
  readonly programs?: boolean;
}

/** Most options are the flags of `parallel-agent run`, in camel case. */
export interface AgentOptions extends SharedOptions<AgentEvent> {
  /** Your own tools, which join the built-in ones. They run in this process. */
  readonly tools?: readonly Tool[];
  /** MCP servers, as in a `.mcp.json`. `createAgent` waits for them, and rejects if one cannot be started. */
  readonly mcpServers?: Readonly<Record<string, McpServer>>;
  /** Offers only the tools whose names match one of these patterns, as `--tools` does. */
  readonly only?: readonly string[];
  /** False keeps the model from starting tasks of its own. */
  readonly delegate?: boolean;
  readonly batchTool?: boolean;
  readonly web?: boolean;
  readonly browser?: boolean;
  readonly computer?: boolean;
  /** The X11 display for `computer`. */
  readonly display?: string;

  /** The default is `ANTHROPIC_MODEL`, and then the command line's default. */
  readonly model?: string;
  /** A client of `@anthropic-ai/sdk`. Every request goes through it and its middleware. */
  readonly client?: { readonly messages: { create(body: never, options: never): unknown } };
  /** The default is `ANTHROPIC_API_KEY`. It cannot be combined with `client`. */
  readonly apiKey?: string;
  /** The default is `ANTHROPIC_BASE_URL`. It cannot be combined with `client`. */
  readonly baseUrl?: string;
  /** Whose servers run the model. Each cloud needs Anthropic's package for it, such as `@anthropic-ai/bedrock-sdk`. */
  readonly provider?: "anthropic" | "bedrock" | "vertex" | "foundry";
  /** The most tokens in one reply. */
  readonly maxTokens?: number;
  readonly effort?: "low" | "medium" | "high" | "xhigh" | "max";
  /** Writes replies faster, at twice the price. Only some models can. */
  readonly fast?: boolean;
  /** `auto`, `any`, `none` or a tool's name. It forces only the first request of a run. */
  readonly toolChoice?: string;
  /** Allows one call in a reply, and runs one call at a time. */
  readonly disableParallel?: boolean;
  /** Replaces the system prompt's first sentence, which says that the model is an agent in a terminal. */
  readonly opening?: string;
  /** The conversation so far, from `agent.history()` or in the form of the API's `messages`. */
  readonly history?: readonly Message[];
  /** Text to add to the system prompt. */
  readonly system?: string;
  /** A JSON Schema that every answer must satisfy. `result` is then the parsed answer. */
  readonly schema?: object;
  /** The most replies in one run. */
  readonly maxTurns?: number;
  /** The most US dollars that all of this agent's runs may spend together. */
  readonly maxCost?: number;

  /** Approves every call, so `approve` is never asked. */
  readonly yes?: boolean;
  /** Runs only calls that are known to change nothing. */
  readonly readOnly?: boolean;
  /** Approves the file tools and `workspace-write` commands in the workspace, apart from protected paths and secrets. */
  readonly acceptEdits?: boolean;
  /** Rules for calls that need no approval, such as `shell(npm test*)`. */
  readonly allow?: readonly string[];
  /** Rules for calls that are refused, even with `yes`. */
  readonly deny?: readonly string[];
  /** How commands that only read are confined. */
  readonly sandbox?: "auto" | "off" | "trust";

  /** Reads the user's config and saved rules. It is off by default. */
  readonly config?: boolean;
  /** Reads AGENTS.md and, together with `config`, the project's trusted config. It is off by default. */
  readonly project?: boolean;
  /** Saves a journal, which `resume`, `undo` and `trace` need. It is off by default, unless `acceptEdits` is set. */
  readonly save?: boolean;
  /** Goes on with the saved conversation that has this id. */
  readonly resume?: string;
  /** Goes on with the workspace's latest saved conversation. */
  readonly continue?: boolean;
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
export interface RunResult<Result = string> {
  /** The final answer. With `schema` it is the parsed JSON, or null if the run did not finish. */
  readonly result: Result;
  /** With `schema`, the answer's JSON text. In `result`, an integer that parsing would round is a string. */
  readonly json?: string;
  /** Why the run did not finish, or what it had to leave undone. It is absent if all went well. */
  readonly error?: string;
  /** The API's stop reason, or `interrupted`, `error`, `max_turns`, `max_cost` and the like. */
  readonly stop_reason: string;
  /** It is null unless the conversation is saved. */
  readonly session_id: string | null;
  readonly usage: Usage;
  readonly tool_calls: readonly ToolCall[];
  /** The web pages that the answer cites. */
  readonly sources: readonly { readonly url: string; readonly title: string }[];
}

export interface ToolCall extends Call, Partial<CallState> {
  /** The id of the delegated task that made the call. */
  readonly task?: string;
  /** Set for a command that ran in the sandbox. */
  readonly sandboxed?: true;
}

export interface Usage {
  readonly input_tokens: number;
  readonly output_tokens: number;
  readonly cache_read_input_tokens: number;
  readonly cache_creation_input_tokens: number;
  /** The part of `cache_creation_input_tokens` that is kept for an hour. */
  readonly cache_creation_1h_input_tokens: number;
  readonly web_search_requests: number;
  /** It is null if the model's price is unknown. */
  readonly cost_usd: number | null;
}

/** What happens during a run. Later versions may add types, so ignore those that you do not know. */
export type AgentEvent =
  | BatchEvent
  /** The next piece of the reply that is streaming. */
  | { readonly type: "text"; readonly text: string }
  /** A request failed, and will be sent again. Forget the text and the calls that it had brought so far. */
  | { readonly type: "retry"; readonly attempt: number; readonly wait_ms: number; readonly reason: string }
  /** A reply is complete. */
  | { readonly type: "reply"; readonly stop_reason: string; readonly text: string; readonly usage: Usage }
  /** The model has delegated a task. `task` is its id, and `call` is the id of the `delegate` call. */
  | { readonly type: "task"; readonly task: string; readonly call: string; readonly title: string }
  | { readonly type: "task_event"; readonly task: string; readonly event: AgentEvent }
  | {
      readonly type: "task_end";
      readonly task: string;
      readonly status: "finished" | "unfinished" | "failed" | "interrupted";
      readonly answer: string;
    };
