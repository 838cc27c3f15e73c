import type { Config } from "../config/config.ts";
import { UsageError } from "../contract/errors.ts";
import { RESERVED_NAMES, type Tool } from "../contract/tool.ts";
import { checkKindOfKey, matchesText, parseRule, type Rule } from "../policy/rule.ts";
import type { Settings } from "./settings.ts";

/** The rules that have to match a tool. A config's allow rule may name one that is not offered here. */
export function typedRules({ options, config }: Settings): Rule[] {
  const projectDeny = config.projectRules?.flatMap(({ deny = [], hasLapsed }) => (hasLapsed ? [] : deny));
  return [options.allow, config.deny, options.deny, projectDeny].flatMap((it) => it ?? []).map(parseRule);
}

/** Refuses a misspelt name in a rule, which would silently deny nothing, or in the list of tools to offer. */
export function checkTypedNames(rules: readonly Rule[], { options, config }: Settings, tools: readonly Tool[]): void {
  const names = [...tools.map(({ name }) => name), ...RESERVED_NAMES, "run_program", "find_tools"];
  const servers = Object.keys(config.mcp ?? {});
  for (const pattern of [...(options.only ?? []), ...rules.map(({ tool }) => tool)]) {
    if (/^(browser|computer)\./.test(pattern) || names.some((name) => matchesText(pattern, name))) continue;
    // Other clients put `mcp__` ahead of a server's name, and take the name alone for all of its tools.
    const bare = servers.length === 0 || servers.includes("mcp") ? pattern : pattern.replace(/^mcp__/, "");
    const meant = servers.includes(bare) ? `${bare}__*` : bare;
    if (meant === pattern && mayNameServerTool(pattern, config)) continue;
    const advice = meant === pattern ? "`parallel-agent tools list` shows them all." : `Write it as ${meant}.`;
    throw new UsageError(`There is no tool named ${pattern}. ${advice}`);
  }
  for (const rule of rules) checkKindOfKey(rule, tools.find(({ name }) => name === rule.tool)?.declaredResources ?? []);
}

/** Such a pattern can be checked only once the servers have started. */
export function mayNameServerTool(pattern: string, { mcp = {} }: Config): boolean {
  const [start = ""] = pattern.split("*");
  const mayStart = (server: string): boolean => `${server.replace(/[^\w-]/g, "_")}__`.startsWith(start);
  return pattern.includes("__") || (start !== pattern && Object.keys(mcp).some(mayStart));
}
