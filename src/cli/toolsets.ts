import type { Toolset } from "../contract/tool.ts";
import { parseRule } from "../policy/rule.ts";
import type { Settings } from "./settings.ts";

/** Loads a toolset only when its flag is given. Neither starts a process that lasts until it is used. */
export async function openToolsets({ flags, config, permissions }: Settings): Promise<Toolset[]> {
  const toolsets: Toolset[] = [];
  if (flags.browser) toolsets.push((await import("../../tools/browser/toolset.ts")).openBrowser(config.browser));
  if (flags.computer) {
    const { openComputer } = await import("../../tools/computer/toolset.ts");
    toolsets.push(await openComputer(flags.display ?? config.computer?.display));
  }
  if (toolsets.length > 0) {
    const { checkRules } = await import("../../tools/toolset/rules.ts");
    checkRules([...(permissions.allow ?? []), ...(permissions.deny ?? [])].map(parseRule), toolsets);
  }
  return toolsets;
}
