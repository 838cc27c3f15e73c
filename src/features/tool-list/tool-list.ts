import type { AgentOptions } from "../../agent/options.ts";
import { openRegistry } from "../../agent/registry.ts";
import { loadSettings } from "../../agent/settings.ts";
import type { Warn } from "../../contract/event.ts";
import type { Tool } from "../../contract/tool.ts";
import { Policy } from "../../policy/policy.ts";
import { alignColumns } from "../../terminal/text/columns.ts";

/** Describes each tool. `--output json` prints `rows`, so their field names are part of the interface. */
export async function listTools(options: AgentOptions, warn: Warn): Promise<{ rows: object[]; text: string }> {
  const { tools, policy } = await toolsOnOffer(options, warn);
  const rows = tools.map((tool) => ({
    name: tool.name,
    origin: tool.origin,
    footprint: tool.touches,
    consent: policy.describe(tool),
    limits: limitsOf(tool),
    description: tool.description,
    input_schema: tool.inputSchema,
    strict: tool.strict ?? false,
  }));
  const cells = rows.map(({ name, origin, consent, footprint, limits }) => {
    return [name, origin, consent, limits ? `${footprint} (${limits})` : footprint];
  });
  return { rows, text: alignColumns([["NAME", "ORIGIN", "APPROVAL", "FOOTPRINT"], ...cells]).join("\n") };
}

/** Lists the tools that a model would be offered. It starts the MCP servers to ask them, and stops them again. */
export async function toolsOnOffer(
  options: AgentOptions,
  warn: Warn,
): Promise<{ tools: readonly Tool[]; policy: Policy }> {
  // The list describes a conversation that is saved.
  const settings = await loadSettings({ ...options, undoable: true }, warn);
  const registry = await openRegistry(settings, warn);
  try {
    await registry.definitions(new AbortController().signal);
    return { tools: registry.tools(), policy: new Policy({ root: settings.root }, settings.permissions) };
  } finally {
    await registry.close();
  }
}

function limitsOf({ limits: { concurrency, rate, maxFailures } = {} }: Tool): string {
  return [
    concurrency && `${concurrency} at a time`,
    rate && `${rate.calls} in ${rate.perMs / 1000} s`,
    maxFailures && `stops at ${maxFailures} failed`,
  ]
    .filter(Boolean)
    .join(", ");
}
