import type { AgentCore } from "../../agent/agent.ts";
import type { SlashCommand } from "../../contract/agent.ts";
import { rulesOf } from "../../policy/permissions.ts";

/** `/rules` lists the rules in force, and takes back those that were added at the gate. */
export function rulesCommand(agent: AgentCore): SlashCommand {
  return {
    name: "rules",
    argument: "[remove N]",
    accepts: /^(remove|rm|delete)\s+\S/,
    description: "List the rules, or remove one that you added when approving a call",
    async run(argument) {
      const { policy } = agent.dispatcher;
      const { saved, forConversation } = policy.gateRules;
      const numbered = [...saved, ...forConversation];
      if (argument) {
        const wanted = argument.replace(/^\S+\s+/, "");
        const rules =
          wanted === "all" ? numbered : numbered.filter((rule, index) => [rule, `${index + 1}`].includes(wanted));
        if (rules.length === 0)
          throw new Error(`There is no rule ${wanted} to remove. /rules lists them with their numbers.`);
        for (const rule of rules) policy.forget(rule);
        return `Removed ${rules.join(", ")}.`;
      }
      const { permissions } = agent.runtime.settings;
      const withNumber = (rule: string): string => `${numbered.indexOf(rule) + 1}. ${rule}`;
      const section = (title: string, lines: readonly string[]): string[] =>
        lines.length > 0 ? [title, ...lines.map((line) => `  ${line}`)] : [];
      const lines = [
        ...section("Saved for this workspace:", saved.map(withNumber)),
        ...section("For this conversation:", forConversation.map(withNumber)),
        ...section("Allowed by flags and config:", rulesOf(permissions, "allow")),
        ...section("Denied by flags and config:", rulesOf(permissions, "deny")),
      ];
      const hint =
        numbered.length > 0
          ? "/rules remove N takes one back."
          : "No rule is saved. To save one, press w when a call asks for approval.";
      return [...lines, hint].join("\n");
    },
  };
}
