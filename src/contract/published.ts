// The types that the agent shares with the library's users and with JSON output. Their declarations are published, so
// they may import nothing but other published files: see .config/publish.mjs.
import type { Usage } from "./usage.ts";

/** The options that say where and how calls run. */
export interface SchedulingOptions {
  /** `auto`, the default, orders calls by footprint. `sequential` runs one at a time, and `parallel` all at once. */
  readonly strategy?: "auto" | "sequential" | "parallel";
  /** The most calls that run at once. The default is 32. */
  readonly concurrency?: number;
  /** The workspace, from which relative paths start. The default is the current folder. */
  readonly cwd?: string;
  /** Whether the model may call the tools from JavaScript. For `createAgent` the default is true if there are `tools`. */
  readonly programs?: boolean;
}

/** The options of an agent that are plain values. Most are the flags of `parallel-agent run`, in camel case. */
export interface PlainOptions extends SchedulingOptions {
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
  /** Text to add to the system prompt. */
  readonly system?: string;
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

export interface ToolCall extends Call, Partial<CallState> {
  /** The id of the delegated task that made the call. */
  readonly task?: string;
  /** Set for a command that ran in the sandbox. */
  readonly sandboxed?: true;
}

/** What every run reports, beside its answer and its error. */
export interface RunFields {
  /** The API's stop reason, or `interrupted`, `error`, `max_turns`, `max_cost` and the like. */
  readonly stop_reason: string;
  /** It is null unless the conversation is saved. */
  readonly session_id: string | null;
  readonly usage: Usage;
  readonly tool_calls: readonly ToolCall[];
  /** The web pages that the answer cites. */
  readonly sources: readonly { readonly url: string; readonly title: string }[];
}
