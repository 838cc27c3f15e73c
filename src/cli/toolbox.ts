import { BUILT_IN_TOOLS } from "../../tools/built-in.ts";
import type { Emit } from "../contract/event.ts";
import type { Tool } from "../contract/tool.ts";
import type { Settings } from "./settings.ts";

/** The built-in tools and the user's own, before `--tools` narrows them. */
export interface Toolbox {
  /** Those that are up now, in a steady order. It follows `settings.choices.parallel`, which a REPL may change. */
  tools(): readonly Tool[];
  /** Resolves when every server is up or has failed, when a bounded wait is over, or when the signal aborts. */
  ready(signal: AbortSignal): Promise<void>;
  /** The real paths of the scripts and modules that the user's tools run. */
  readonly files: readonly string[];
  close(): Promise<void>;
}

export async function openToolbox(_settings: Settings, _emit: Emit): Promise<Toolbox> {
  return { tools: () => BUILT_IN_TOOLS, ready: async () => {}, files: [], close: async () => {} };
}
