import type { ConfigFile, Server } from "./schema.ts";
import type { ScriptTool } from "./tool-schema.ts";

/** The user's config with the trusted project's laid over it. */
export interface Config extends Readonly<Omit<ConfigFile, "tools" | "modules" | "mcp">> {
  /** The deny rules of a project whose trust has lapsed. They may name tools that went with it. */
  readonly lapsedDeny?: readonly string[];
  readonly tools?: Readonly<Record<string, Placed<ScriptTool>>>;
  readonly modules?: readonly Placed<{ path: string }>[];
  readonly mcp?: Readonly<Record<string, Placed<Server>>>;
}

/** An entry whose paths have been resolved from the config that holds it. */
export type Placed<Entry> = Entry & {
  readonly owner: Owner;
  /** The scripts that it runs, and what they import. */
  readonly files: readonly CodeFile[];
};

export type Owner = "user" | "project";

export interface CodeFile {
  /** Absolute, as it was named. */
  readonly path: string;
  readonly real: string;
  /** Null when there is no such file. */
  readonly digest: string | null;
}
