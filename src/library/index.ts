// The entry point "parallel-agent". The agent is loaded on first use, so that importing `defineTool` stays cheap.
import type { Agent, AgentOptions } from "./types.ts";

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
export type {
  Agent,
  AgentEvent,
  AgentOptions,
  Approve,
  Decision,
  McpServer,
  Message,
  PendingCall,
  RunOptions,
  RunResult,
  Tool,
  ToolCall,
  Usage,
} from "./types.ts";

/** Creates an agent that needs no terminal. It rejects if an option or a tool is invalid. Close the agent after use. */
export function createAgent(options?: AgentOptions & { readonly schema?: undefined }): Promise<Agent>;
/** Creates an agent whose answers are JSON that satisfies `schema`. */
export function createAgent(options: AgentOptions): Promise<Agent<unknown>>;
export async function createAgent(options: AgentOptions = {}): Promise<Agent<unknown>> {
  return (await import("./agent.ts")).openAgent(options);
}
