import type { AgentOptions } from "../../agent/options.ts";
import { openRegistry } from "../../agent/registry.ts";
import { loadSettings } from "../../agent/settings.ts";
import type { Warn } from "../../contract/event.ts";
import type { Tool } from "../../contract/tool.ts";
import { type Permissions, rulesOf } from "../../policy/permissions.ts";
import { matchesText, parseRule } from "../../policy/rule.ts";
import { SavedRules } from "../../policy/saved-rules.ts";
import { alignColumns } from "../../terminal/text/columns.ts";

/** Describes each tool. `--output json` prints `rows`, so their field names are part of the interface. */
export async function listTools(options: AgentOptions, warn: Warn): Promise<{ rows: object[]; text: string }> {
  const { tools, permissions } = await toolsOnOffer(options, warn);
  const rows = tools.map((tool) => ({
    name: tool.name,
    origin: tool.origin,
    footprint: tool.touches,
    consent: consentOf(tool, permissions),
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
): Promise<{ tools: readonly Tool[]; permissions: Permissions }> {
  const settings = await loadSettings(options, warn);
  const registry = await openRegistry(settings, warn);
  try {
    await registry.definitions(new AbortController().signal);
    const allow = [...(settings.permissions.allow ?? []), ...new SavedRules(settings.root).list()];
    return { tools: registry.tools(), permissions: { ...settings.permissions, allow } };
  } finally {
    await registry.close();
  }
}

/** Describes whether a usual call asks. A call that reads a secret or leaves the workspace asks in any case. */
function consentOf({ name, observesOnly, approval, footprintVaries }: Tool, permissions: Permissions): string {
  const { yes, readOnly } = permissions;
  const naming = (rules: readonly string[]) => rules.map(parseRule).filter(({ tool }) => matchesText(tool, name));
  const [allowing, denying] = [naming(rulesOf(permissions, "allow")), naming(rulesOf(permissions, "deny"))];
  if (denying.some(({ pattern }) => pattern === undefined)) return "denied";
  if (readOnly && !observesOnly) return footprintVaries ? "changes denied" : "denied";
  const isFree =
    yes || approval === "never" || (observesOnly && approval !== "ask") || allowing.some(({ pattern }) => !pattern);
  const patterns = (verb: string, rules: typeof allowing): string[] =>
    rules.length > 0 ? [`${verb} ${rules.map(({ pattern }) => pattern).join(", ")}`] : [];
  const usual = isFree
    ? ["runs"]
    : [footprintVaries && !approval ? "asks to change" : "asks", ...patterns("allows", allowing)];
  return [...usual, ...patterns("denies", denying)].join("; ");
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
