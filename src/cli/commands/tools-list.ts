import type { Emit } from "../../contract/event.ts";
import type { Tool } from "../../contract/tool.ts";
import { type Permissions, rulesOf } from "../../policy/permissions.ts";
import { matchesText, parseRule } from "../../policy/rule.ts";
import { SavedRules } from "../../policy/saved-rules.ts";
import { widthOf } from "../../view/cells.ts";
import { visibleLine } from "../../view/visible.ts";
import type { ToolsFlags } from "../arguments/tools.ts";
import { openOffer } from "../offer.ts";
import { report } from "../report.ts";
import { loadSettings } from "../settings.ts";

export async function list(flags: ToolsFlags): Promise<void> {
  const { tools, permissions } = await toolsOnOffer(flags, (text) => process.stderr.write(`${visibleLine(text)}\n`));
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
  report(flags, rows, () =>
    table([
      ["NAME", "ORIGIN", "CONSENT", "FOOTPRINT"],
      ...rows.map(({ name, origin, consent, footprint, limits }) => [
        name,
        origin,
        consent,
        limits ? `${footprint} (${limits})` : footprint,
      ]),
    ]),
  );
}

/** What a model would be offered here. Servers are started to learn that, and stopped again. */
export async function toolsOnOffer(
  flags: ToolsFlags,
  warn: (text: string) => void,
): Promise<{ tools: readonly Tool[]; permissions: Permissions }> {
  const emit: Emit = (event) => event.type === "notice" && warn(event.text);
  const settings = await loadSettings(flags, emit);
  const offer = await openOffer(settings, emit);
  try {
    await offer.definitions(new AbortController().signal);
    const allow = [...(settings.permissions.allow ?? []), ...new SavedRules(settings.root).list()];
    return { tools: offer.tools(), permissions: { ...settings.permissions, allow } };
  } finally {
    await offer.close();
  }
}

/** For the usual call. One that reads a secret, or touches a path outside the workspace, asks in any case. */
function consentOf({ name, observesOnly, approval, touches }: Tool, permissions: Permissions): string {
  const { yes, readOnly } = permissions;
  const naming = (rules: readonly string[]) => rules.map(parseRule).filter(({ tool }) => matchesText(tool, name));
  const [allowing, denying] = [naming(rulesOf(permissions, "allow")), naming(rulesOf(permissions, "deny"))];
  if (denying.some(({ pattern }) => pattern === undefined)) return "denied";
  // Only the input says whether a call of these observes.
  const varies = /^(as|what) /.test(touches);
  if (readOnly && !observesOnly) return varies ? "actions denied" : "denied";
  const isFree =
    yes || approval === "never" || (observesOnly && approval !== "ask") || allowing.some(({ pattern }) => !pattern);
  const patterns = (verb: string, rules: typeof allowing): string[] =>
    rules.length > 0 ? [`${verb} ${rules.map(({ pattern }) => pattern).join(", ")}`] : [];
  const usual = isFree ? ["runs"] : [varies && !approval ? "actions ask" : "asks", ...patterns("allows", allowing)];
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

function table(rows: readonly string[][]): string {
  const cells = rows.map((row) => row.map(visibleLine));
  const widths = (cells[0] ?? []).map((_, column) => Math.max(...cells.map((row) => widthOf(row[column] ?? ""))));
  const pad = (cell: string, column: number): string => cell + " ".repeat((widths[column] ?? 0) - widthOf(cell));
  return cells.map((row) => row.map(pad).join("  ").trimEnd()).join("\n");
}
