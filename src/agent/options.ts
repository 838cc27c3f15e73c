import type Anthropic from "@anthropic-ai/sdk";
import type { Config } from "../config/config.ts";
import type { NameOption } from "../contract/errors.ts";
import type { Listener } from "../contract/event.ts";
import type { SandboxMode, Strategy } from "../contract/footprint.ts";
import type { Approver } from "../contract/gate.ts";
import type { Provider } from "../contract/model.ts";
import type { JsonSchema, Tool } from "../contract/tool.ts";
import type { ModelChoices } from "../model/options.ts";
import type { Validate } from "../schema/validator.ts";
import type { Tracer } from "../telemetry/tracer.ts";
import type { Owners } from "./skills.ts";

/** All that an agent is made from. An option beats the environment, which beats the config. */
export interface AgentOptions extends ModelOptions, ConsentOptions, ToolOptions, LoopOptions, StorageOptions {
  /** The workspace. The default is the current folder. */
  readonly cwd?: string;
  readonly onEvent?: Listener;
  /** The agent reports to it, and closes it. */
  readonly tracer?: Tracer;
  /** The default names an option as it is spelt here. */
  readonly nameOption?: NameOption;
  /** How the user trusts a project here, if not with `parallel-agent trust`. */
  readonly trustCommand?: string;
}

export interface ModelOptions {
  readonly model?: string;
  readonly maxTokens?: number;
  readonly effort?: ModelChoices["effort"];
  /** Asks for fast mode, which writes faster at twice the price. */
  readonly fast?: boolean;
  /** Whose servers run the model. Each cloud needs Anthropic's package for it, such as `@anthropic-ai/bedrock-sdk`. */
  readonly provider?: Provider;
  readonly baseUrl?: string;
  /** Without one, the SDK finds the credentials. */
  readonly apiKey?: string;
  /** The caller's own client, which takes the place of `baseUrl` and `apiKey`. */
  readonly client?: Anthropic;
  /** Allows one call in a reply, and runs one call at a time. */
  readonly disableParallel?: boolean;
  /** Asks for a summary of the model's thinking, because somebody is watching. */
  readonly showThinking?: boolean;
}

export interface ConsentOptions {
  readonly yes?: boolean;
  readonly readOnly?: boolean;
  /** The file tools and `workspace-write` commands run without a question. `readOnly` wins over it. */
  readonly acceptEdits?: boolean;
  readonly allow?: readonly string[];
  readonly deny?: readonly string[];
  readonly sandbox?: SandboxMode;
  /** Without one, a call that needs consent is denied. */
  readonly approver?: Approver;
}

export interface ToolOptions {
  /** The caller's tools, which join the built-in ones and those of the config. */
  readonly tools?: readonly Tool[];
  /** The caller's MCP servers, which replace those of the config that have the same names. */
  readonly servers?: Config["mcp"];
  /** Offers only the tools whose names match one of these patterns. */
  readonly only?: readonly string[];
  /** Offers these tools and no others. No module or server is started, and no rule applies. */
  readonly exactTools?: readonly Tool[];
  /** False keeps `delegate` from being offered. */
  readonly delegate?: boolean;
  readonly batchTool?: boolean;
  /** Whether `run_program` is offered. The default is to offer it if the user has tools, or if `only` names it. */
  readonly programs?: boolean;
  /** False makes `read_file` return plain text, for a caller that is a script and not a model. */
  readonly lineNumbers?: boolean;
  readonly web?: boolean;
  readonly browser?: boolean;
  readonly computer?: boolean;
  readonly display?: string;
}

export interface LoopOptions {
  readonly toolChoice?: string;
  readonly strategy?: Strategy;
  readonly concurrency?: number;
  /** Replaces the system prompt's first sentence. */
  readonly opening?: string;
  /** Puts an overview of the workspace into the system prompt. */
  readonly overview?: boolean;
  /** Is added to the system prompt. */
  readonly system?: string;
  /** Every answer must be JSON that satisfies this schema. */
  readonly schema?: UserSchema;
  readonly maxTurns?: number;
  readonly maxCost?: number;
}

/** The agent reads and writes none of the user's stored state unless one of these asks for it. */
export interface StorageOptions {
  /** Reads the user's config and saved rules. */
  readonly config?: boolean;
  /** Reads the project's instructions and, together with `config`, the project's config. */
  readonly project?: boolean;
  /** Saves a journal, which resume, undo and trace need. */
  readonly save?: boolean;
  /** Without `save`: the caller sees to it that changes can be taken back, so edits may still be accepted. */
  readonly undoable?: boolean;
  /** Without `save`: where long outputs are kept, if they have to outlast the agent. */
  readonly outputFolder?: string;
  /** Saves the mode and the rules from the gate with the conversation, and restores them when it is resumed. */
  readonly keepsConsent?: boolean;
  /** The id of a saved conversation to go on with. */
  readonly resume?: string;
  /** Goes on with the workspace's latest conversation. */
  readonly continue?: boolean;
}

/** Whose instructions and skills these options ask for. */
export const ownersOf = ({ config = false, project = false }: AgentOptions): Owners => ({ user: config, project });

export interface UserSchema {
  readonly schema: JsonSchema;
  readonly validate: Validate;
}
