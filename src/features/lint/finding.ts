import type { JsonSchema } from "../../contract/tool.ts";

/** A tool as the model sees it. It may come from someone else's program, so nothing in it is known to be valid. */
export interface LintedTool {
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
  /** This is empty when the finding is about the whole set of tools. */
  readonly tools: readonly string[];
  readonly message: string;
}
