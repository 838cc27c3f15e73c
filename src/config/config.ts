import type { ProjectRules } from "../policy/permissions.ts";
import type { ConfigFile, Server } from "./schema.ts";
import type { ScriptTool } from "./tool-schema.ts";

/** The user's config with the trusted project configs laid over it. `allow` and `deny` are the user's alone. */
export interface Config extends Readonly<Omit<ConfigFile, "tools" | "modules" | "mcp">> {
  /** The rules of each project config. One whose trust has lapsed keeps its deny rules, which may name tools that went with it. */
  readonly projectRules?: readonly (ProjectRules & { readonly hasLapsed?: true })[];
  readonly tools?: Readonly<Record<string, Placed<ScriptTool>>>;
  readonly modules?: readonly Placed<{ path: string }>[];
  readonly mcp?: Readonly<Record<string, Placed<Server>>>;
}

/** An entry whose paths have been resolved from the config that holds it. */
export type Placed<Entry> = Entry & {
  readonly owner: Owner;
  /** Where it runs: the folder of a project's config, and the workspace for the user's. */
  readonly root: string;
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
