import type { ConsentOptions, LoopOptions, ModelOptions, StorageOptions, ToolOptions } from "../../agent/options.ts";
import type { EvalOptions } from "../../features/eval/open.ts";
import type { MapOptions } from "../../features/map/plan.ts";

/** The flags that several commands share, as commander gives them. Most have the name of the option that they set. */
export interface Flags
  extends Pick<ModelOptions, "model" | "maxTokens" | "effort" | "fast" | "provider" | "baseUrl" | "disableParallel">,
    Omit<ConsentOptions, "approver">,
    Pick<ToolOptions, "batchTool" | "web" | "browser" | "computer" | "display">,
    Omit<LoopOptions, "schema">,
    Omit<StorageOptions, "config"> {
  readonly cwd?: string;
  readonly tools?: readonly string[];
  /** The path of the schema's file. */
  readonly schema?: string;
}

export interface MapFlags extends Flags, ReportFlags, MapOptions {}

export interface ReportFlags {
  readonly output: "text" | "json";
  readonly cwd?: string;
}

export interface AgentFlags extends Flags {
  readonly output?: "text" | "json" | "jsonl";
  readonly quiet?: boolean;
  readonly stdin?: boolean;
  readonly encoding?: string;
}

export interface CheckFlags extends Flags, ReportFlags {
  readonly fix?: boolean;
}

export interface EvalFlags extends Flags, ReportFlags, EvalOptions {
  readonly jobs: number;
  readonly minScore: number;
  readonly dryRun?: boolean;
  readonly print?: boolean;
}

export interface ToolsFlags extends Flags, ReportFlags {
  readonly quiet?: boolean;
}

export interface SandboxFlags extends Flags, ReportFlags {
  readonly compare?: boolean;
}

export interface TrustFlags extends ReportFlags {
  readonly show?: boolean;
  readonly revoke?: boolean;
}

export interface SessionsFlags extends ReportFlags {
  readonly all?: boolean;
  readonly olderThan?: number;
}

export interface UndoFlags extends ReportFlags {
  readonly dryRun?: boolean;
  readonly skip?: boolean;
  readonly yes?: boolean;
}

export interface TraceFlags extends ReportFlags {
  readonly request?: number | "last";
  readonly call?: number;
  readonly task?: number;
}

export interface DiffFlags {
  readonly cwd?: string;
  readonly turn?: number;
}
