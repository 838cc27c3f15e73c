import type { JsonSchema } from "../../contract/tool.ts";

/** What a model is told of a tool. It may come from someone else's program, and be wrong in any way. */
export interface ToolDefinition {
  readonly name: string;
  readonly description: string;
  readonly inputSchema: JsonSchema;
  readonly strict?: boolean;
  readonly origin?: string;
}

export interface LintFinding {
  /** A note does not change the exit code. */
  readonly level: "fault" | "note";
  readonly rule:
    | "name"
    | "sentences"
    | "when-not"
    | "parameters"
    | "shouting"
    | "schema"
    | "strict"
    | "namespace"
    | "duplicate"
    | "load";
  /** Empty when it concerns the whole set. */
  readonly tools: readonly string[];
  readonly message: string;
}
