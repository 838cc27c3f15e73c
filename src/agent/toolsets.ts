import type { Toolset } from "../contract/tool.ts";
import { deniedTexts, rulesOf } from "../policy/permissions.ts";
import { parseRule } from "../policy/rule.ts";
import type { Settings } from "./settings.ts";

/** Loads a toolset only when it is asked for. A toolset starts its lasting process at its first call. */
export async function openToolsets({ options, config, permissions, nameOption }: Settings): Promise<Toolset[]> {
  const toolsets: Toolset[] = [];
  if (options.browser) {
    const { openBrowser } = await import("../../tools/toolsets/browser/toolset.ts");
    toolsets.push(openBrowser(config.browser, deniedTexts(permissions, ["browser", "browser.navigate"])));
  }
  if (options.computer) {
    const { openComputer } = await import("../../tools/toolsets/computer/toolset.ts");
    toolsets.push(await openComputer(options.display ?? config.computer?.display, nameOption));
  }
  if (toolsets.length > 0) {
    const { checkRules } = await import("../../tools/toolsets/rules.ts");
    checkRules([...rulesOf(permissions, "allow"), ...rulesOf(permissions, "deny")].map(parseRule), toolsets);
  }
  return toolsets;
}
