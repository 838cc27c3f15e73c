import type { Tool } from "../../../src/contract/tool.ts";

/** A tool of the user's, before `each` has been applied to it. */
export interface UserTool extends Tool {
  /** The input for which the model passes a list. */
  readonly each?: string;
}

/** A module or an MCP server. It needs time to start before it can list its tools, and it has to be closed. */
export interface ToolSource {
  readonly name: string;
  /** Resolves once it is up or has failed. It never rejects. */
  readonly started: Promise<void>;
  tools(): readonly UserTool[];
  close(): Promise<void>;
}

export interface SourceContext {
  readonly root: string;
  warn(text: string): void;
  /** A source calls this when its list of tools has changed. */
  changed(): void;
}
