import { UsageError } from "../contract/errors.ts";
import { RESERVED_NAMES, type Tool } from "../contract/tool.ts";
import { checkKindOfKey, matchesText, parseRule, type Rule } from "../policy/rule.ts";
import type { Settings } from "./settings.ts";

/** The rules that have to match a tool. A config's allow rule may name one that is not offered here. */
export function typedRules({ options, config }: Settings): Rule[] {
  const projectDeny = config.projectRules?.flatMap(({ deny = [], hasLapsed }) => (hasLapsed ? [] : deny));
  return [options.allow, config.deny, options.deny, projectDeny].flatMap((it) => it ?? []).map(parseRule);
}

/**
 * Refuses a misspelt name in a rule, which would silently deny nothing, or in the list of tools to offer.
 * The tools of MCP servers are checked once they are known.
 */
export function checkTypedNames(rules: readonly Rule[], only: readonly string[] = [], tools: readonly Tool[]): void {
  const names = [...tools.map(({ name }) => name), ...RESERVED_NAMES];
  const unknown = [...only, ...rules.map(({ tool }) => tool)].find(
    (it) => !/__|^(browser|computer)\./.test(it) && !names.some((name) => matchesText(it, name)),
  );
  if (unknown) throw new UsageError(`There is no tool named ${unknown}. \`parallel-agent tools list\` shows them all.`);
  for (const rule of rules) checkKindOfKey(rule, tools.find(({ name }) => name === rule.tool)?.declaredResources ?? []);
}
