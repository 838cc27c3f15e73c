import { listTools } from "../../features/tool-list/tool-list.ts";
import { optionsFrom } from "../support/agent-options.ts";
import type { ToolsFlags } from "../support/flags.ts";
import { printWarning } from "../support/notices.ts";
import { report } from "../support/report.ts";

export async function list(flags: ToolsFlags): Promise<void> {
  const { rows, text } = await listTools(optionsFrom(flags), printWarning);
  report(flags, rows, () => text);
}
