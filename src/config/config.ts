import type { Strategy } from "../contract/footprint.ts";
import type { Price } from "../contract/usage.ts";

/** The user's config with the trusted project's laid over it. */
export interface Config {
  readonly model?: string;
  readonly max_tokens?: number;
  readonly effort?: "low" | "medium" | "high" | "xhigh" | "max";
  readonly strategy?: Strategy;
  readonly concurrency?: number;
  readonly base_url?: string;
  /** For a model that the agent does not know. */
  readonly context_window?: number;
  readonly theme?: "light" | "dark";
  readonly allow?: readonly string[];
  readonly deny?: readonly string[];
  readonly prices?: Readonly<Record<string, Price>>;
  readonly web?: {
    readonly allowed_domains?: readonly string[];
    readonly blocked_domains?: readonly string[];
    readonly max_uses?: number;
  };
  readonly browser?: { readonly executable?: string; readonly headless?: boolean };
  readonly computer?: { readonly display?: string };
}
