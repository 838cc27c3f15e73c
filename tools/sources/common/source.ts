import type { Tool } from "../../../src/contract/tool.ts";

/** A tool of the user's, before `each` has been applied to it. */
export interface UserTool extends Tool {
  /** The input for which the model passes a list. */
  readonly each?: string;
}

/** A module or a server: something that takes time to say which tools it has, and has to be closed. */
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
  /** Some source's `tools()` has changed. */
  changed(): void;
}
