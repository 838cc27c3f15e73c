import type Anthropic from "@anthropic-ai/sdk";
import type { Config } from "../config/config.ts";
import type { NameOption } from "../contract/errors.ts";
import type { Listener } from "../contract/event.ts";
import type { Approver } from "../contract/gate.ts";
import type { PlainOptions } from "../contract/published.ts";
import type { JsonSchema, Tool } from "../contract/tool.ts";
import type { Validate } from "../schema/validator.ts";
import type { Tracer } from "../telemetry/tracer.ts";
import type { Owners } from "./skills.ts";

/** All that an agent is made from. An option beats the environment, which beats the config. */
export interface AgentOptions extends PlainOptions {
  /** The caller's own client, which takes the place of `baseUrl` and `apiKey`. */
  readonly client?: Anthropic;
  /** Asks for a summary of the model's thinking, because somebody is watching. */
  readonly showThinking?: boolean;
  /** Puts an overview of the workspace into the system prompt. */
  readonly overview?: boolean;
  /** Every answer must be JSON that satisfies this schema. */
  readonly schema?: UserSchema;

  /** The caller's tools, which join the built-in ones and those of the config. */
  readonly tools?: readonly Tool[];
  /** The caller's MCP servers, which replace those of the config that have the same names. */
  readonly servers?: Config["mcp"];
  /** Offers these tools and no others. No module or server is started, and no rule applies. */
  readonly exactTools?: readonly Tool[];
  /** False makes `read_file` return plain text, for a caller that is a script and not a model. */
  readonly lineNumbers?: boolean;

  /** Without `save`: the caller sees to it that changes can be taken back, so edits may still be accepted. */
  readonly undoable?: boolean;
  /** Without `save`: where long outputs are kept, if they have to outlast the agent. */
  readonly outputFolder?: string;
  /** Saves the mode and the rules from the gate with the conversation, and restores them when it is resumed. */
  readonly keepsConsent?: boolean;

  /** Without one, a call that needs consent is denied. */
  readonly approver?: Approver;
  readonly onEvent?: Listener;
  /** The agent reports to it, and closes it. */
  readonly tracer?: Tracer;
  /** The default names an option as it is spelt here. */
  readonly nameOption?: NameOption;
  /** How the user trusts a project here, if not with `parallel-agent trust`. */
  readonly trustCommand?: string;
}

/** Whose instructions and skills these options ask for. */
export const ownersOf = ({ config = false, project = false }: AgentOptions): Owners => ({ user: config, project });

export interface UserSchema {
  readonly schema: JsonSchema;
  readonly validate: Validate;
}
