import { uniqueBy } from "../contract/collections.ts";
import { UsageError } from "../contract/errors.ts";
import type { Warn } from "../contract/event.ts";
import { isRecord } from "../contract/json.ts";
import type { ProjectRules } from "../policy/permissions.ts";
import type { HookList } from "./hooks.ts";
import { didYouMean } from "./near-miss.ts";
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
  readonly mcp?: Servers;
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

type Server = Resolved<ServerConfig>;
type Servers = Readonly<Record<string, Server>>;

const joined = <Item>(earlier: readonly Item[] = [], later: readonly Item[] = []): Item[] => [...earlier, ...later];

/** Lays a project's config over the user's, or over that of a folder above it. */
export function merge(user: Config, project: Config): Config {
  return {
    ...user,
    ...project,
    projectFiles: joined(user.projectFiles, project.projectFiles),
    projectRules: joined(user.projectRules, project.projectRules),
    ...joinHooks(user, project),
    sandbox: {
      mode: project.sandbox?.mode ?? user.sandbox?.mode,
      read: joined(user.sandbox?.read, project.sandbox?.read),
      env: joined(user.sandbox?.env, project.sandbox?.env),
    },
    prices: { ...user.prices, ...project.prices },
    web: mergeWeb(user.web, project.web),
    browser: { ...user.browser, ...project.browser },
    computer: { ...user.computer, ...project.computer },
    tools: { ...user.tools, ...project.tools },
    mcp: mergeServers(user.mcp, project.mcp),
    ...(isRecord(user.delegate) &&
      isRecord(project.delegate) && { delegate: { ...user.delegate, ...project.delegate } }),
    modules: uniqueBy(joined(user.modules, project.modules), ({ path }) => path),
  };
}

/** Hooks add up, so no file can turn off the hooks of another. */
export function joinHooks(...lists: readonly (Partial<HookList> | undefined)[]): HookList {
  return {
    hooks: lists.flatMap((list) => list?.hooks ?? []),
    hookFaults: lists.flatMap((list) => list?.hookFaults ?? []),
    unused: lists.flatMap((list) => list?.unused ?? []),
  };
}

const isDefined = ({ command, url }: Server): boolean => command !== undefined || url !== undefined;

/** A later definition of a server replaces an earlier one. An entry with no `command` or `url` adjusts the other. */
export function mergeServers(earlier: Servers = {}, later: Servers = {}): Servers {
  const merged = new Map(Object.entries(earlier));
  for (const [name, next] of Object.entries(later)) {
    const first = merged.get(name);
    merged.set(name, !first || (isDefined(first) && isDefined(next)) ? next : adjust(name, first, next));
  }
  return Object.fromEntries(merged);
}

function adjust(name: string, earlier: Server, later: Server): Server {
  const [server, changes] = isDefined(later) ? [later, earlier] : [earlier, later];
  // A project must not get the user's tokens by reusing a server's name, nor steer a server that has them.
  if (server.owner !== changes.owner && (changes.env || changes.headers || changes.oauth)) {
    const where = server.owner === "user" ? "your own config" : "the project";
    throw new UsageError(
      `mcp.${name}: this server comes from ${where}, so its env, headers and oauth belong there too.`,
    );
  }
  const both = <Value extends object>(a?: Value, b?: Value): Value | undefined => (a && b ? { ...a, ...b } : (a ?? b));
  const tools = Object.entries({ ...earlier.tools, ...later.tools });
  return {
    ...server,
    env: both(earlier.env, later.env),
    headers: both(earlier.headers, later.headers),
    oauth: both(earlier.oauth, later.oauth),
    tools: Object.fromEntries(tools.map(([tool, settings]) => [tool, { ...earlier.tools?.[tool], ...settings }])),
    includeTools: later.includeTools ?? earlier.includeTools,
    excludeTools: joined(earlier.excludeTools, later.excludeTools),
    timeout_s: later.timeout_s ?? earlier.timeout_s,
    // Trust does not cover the scripts of a disabled server, so no other entry may turn it on.
    disabled: server.disabled || later.disabled,
  };
}

/** Drops the entries that adjust no server. The user's own may be meant for the servers of other projects. */
export function withoutUndefinedServers(config: Config, warn: Warn): Config {
  if (!config.mcp) return config;
  const defined = Object.entries(config.mcp).filter(([, server]) => isDefined(server) || server.disabled);
  const names = defined.map(([name]) => name);
  for (const [name, { owner, env, headers, oauth }] of Object.entries(config.mcp)) {
    const hint = didYouMean(name, names);
    if (names.includes(name) || !(owner === "project" || hint || env || headers || oauth)) continue;
    warn(`mcp.${name} has no effect, because no config gives that server a command or a url.${hint}`);
  }
  return { ...config, mcp: Object.fromEntries(defined) };
}

/** The API takes an allowed list or a blocked list, never both. No config may allow a domain that another blocks. */
function mergeWeb(user: Config["web"] = {}, project: Config["web"] = {}): Config["web"] {
  const { allowed_domains, max_uses } = { ...user, ...project };
  const blocked = joined(user.blocked_domains, project.blocked_domains);
  if (!allowed_domains?.length) return { max_uses, blocked_domains: blocked.length > 0 ? blocked : undefined };
  const host = (domain: string): string => `.${bareDomain(domain).split("/")[0]}`;
  const overlaps = (a: string, b: string): boolean => host(a).endsWith(host(b)) || host(b).endsWith(host(a));
  const clash = allowed_domains.find((domain) => blocked.some((other) => overlaps(domain, other)));
  if (clash)
    throw new UsageError(`web: one config allows ${clash}, and the other blocks it or part of it. Change one.`);
  return { max_uses, allowed_domains };
}

/** The API wants no scheme, and a domain covers its subdomains without a wildcard. */
export const bareDomain = (typed: string): string =>
  typed
    .trim()
    .replace(/^(https?:\/\/)?(\*?\.)?|\/$/gi, "")
    .replace(/^[^/]+/, (host) => host.toLowerCase());
