import type { ProjectRules } from "../policy/permissions.ts";
import type { HookList } from "./hooks.ts";
import type { ConfigFile, Owner } from "./schema.ts";
import type { ServerConfig } from "./server-schema.ts";
import type { ScriptTool } from "./tool-schema.ts";

/** The user's config, overridden by the trusted project configs. `allow` and `deny` hold only the user's rules. */
export interface Config
  extends Readonly<Omit<ConfigFile, "tools" | "modules" | "mcp" | "mcpServers" | "hooks">>,
    Partial<HookList> {
  /** The rules of each project. When trust lapses, the deny rules stay, and may name tools that are no longer loaded. */
  readonly projectRules?: readonly (ProjectRules & { readonly hasLapsed?: true })[];
  /** The trusted project files that went into it, by their paths from the workspace. */
  readonly projectFiles?: readonly string[];
  readonly tools?: Readonly<Record<string, Resolved<ScriptTool>>>;
  readonly modules?: readonly Resolved<{ path: string }>[];
  /** The servers of `mcp` and `mcpServers`, including those that are disabled. */
  readonly mcp?: Readonly<Record<string, Resolved<ServerConfig>>>;
}

/** A tool, module or server whose relative paths have been resolved. */
export type Resolved<Entry> = Entry & {
  readonly owner: Owner;
  /** The folder that it runs in: the project's folder, or the workspace if it comes from the user's config. */
  readonly root: string;
  /** The scripts that it runs, and what they import. */
  readonly files: readonly CodeFile[];
  /** The agent does not start without this server. */
  readonly isRequired?: boolean;
};

export interface CodeFile {
  /** The absolute path, with symlinks left unresolved. */
  readonly path: string;
  readonly real: string;
  /** Null when there is no such file. */
  readonly digest: string | null;
}
