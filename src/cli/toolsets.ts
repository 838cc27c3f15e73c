import type { Toolset } from "../contract/tool.ts";
import { rulesOf } from "../policy/permissions.ts";
import { matchesText, parseRule } from "../policy/rule.ts";
import type { Settings } from "./settings.ts";

/** Loads a toolset only when its flag is given. Neither starts a process that lasts until it is used. */
export async function openToolsets({ flags, config, permissions }: Settings): Promise<Toolset[]> {
  const toolsets: Toolset[] = [];
  if (flags.browser) {
    const { openBrowser } = await import("../../tools/browser/toolset.ts");
    toolsets.push(openBrowser(config.browser, deniedOrigins(rulesOf(permissions, "deny"))));
  }
  if (flags.computer) {
    const { openComputer } = await import("../../tools/computer/toolset.ts");
    toolsets.push(await openComputer(flags.display ?? config.computer?.display));
  }
  if (toolsets.length > 0) {
    const { checkRules } = await import("../../tools/toolset/rules.ts");
    checkRules([...rulesOf(permissions, "allow"), ...rulesOf(permissions, "deny")].map(parseRule), toolsets);
  }
  return toolsets;
}

/** The patterns of the rules that deny going to an origin. */
function deniedOrigins(deny: readonly string[]): string[] {
  return deny
    .map(parseRule)
    .filter(({ tool }) => matchesText(tool, "browser") || matchesText(tool, "browser.navigate"))
    .flatMap(({ pattern }) => pattern ?? []);
}
