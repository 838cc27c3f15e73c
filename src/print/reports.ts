import type { SessionSummary, UndoReport } from "../contract/reports.ts";
import { promptTokens, type Totals } from "../contract/usage.ts";
import { callsPerReply, formatCost, formatCount } from "../view/format.ts";
import { visibleLine } from "../view/visible.ts";

export function undoText(report: UndoReport | undefined, howToSkip?: string): string {
  if (!report) return "Nothing to undo: no saved turn here has changed a file.";
  return [
    ...report.files.map(({ path, status, why }) => `${status.padEnd(9)}${path}${why ? `: ${why}` : ""}`),
    ...report.not_reverted.map(({ name, summary }) => `cannot revert ${name} ${summary}`),
    ...(howToSkip && report.files.some(({ status }) => status === "left")
      ? [`To give up on what is left and reach older turns: ${howToSkip}`]
      : []),
  ]
    .map(visibleLine)
    .join("\n");
}

export function sessionsText(sessions: readonly SessionSummary[], withRoots: boolean): string {
  if (sessions.length === 0)
    return withRoots ? "No saved conversations." : "No saved conversations here. --all lists those of every folder.";
  const lines = sessions.map(({ id, updated, root, title = "", turns = 0, calls = 0, cost_usd = null, error }) => {
    // This locale writes local time in the order of ISO 8601.
    const time = new Date(updated).toLocaleString("sv-SE").slice(0, 16);
    const counts = `${formatCount(turns, "turn").padStart(9)} ${formatCount(calls, "call").padStart(11)} ${formatCost(cost_usd).padStart(8)}`;
    const about = error ?? `${counts}  ${withRoots ? `${root}  ` : ""}${[...title].slice(0, 60).join("")}`;
    return visibleLine(`${id}  ${time}  ${about}`);
  });
  return lines.join("\n");
}

export function costText(totals: Totals): string {
  const { usage, requests } = totals;
  const tokens = (count: number): string => formatCount(count, "token");
  const hits = Math.round((100 * usage.cache_read_input_tokens) / (promptTokens(usage) || 1));
  const unknown = usage.cost_usd === null ? " (a price is missing: add it under `prices` in the config)" : "";
  return [
    `Cost         ${formatCost(usage.cost_usd)}${unknown}`,
    `Requests     ${requests}, with ${callsPerReply(totals)?.toFixed(1) ?? "no"} calls per reply that has calls`,
    `Input        ${tokens(usage.input_tokens)}`,
    `Cache write  ${tokens(usage.cache_creation_input_tokens)}`,
    `Cache read   ${tokens(usage.cache_read_input_tokens)} (${hits}% of all input)`,
    `Output       ${tokens(usage.output_tokens)}`,
    ...(usage.web_search_requests > 0 ? [`Web searches ${usage.web_search_requests}`] : []),
  ].join("\n");
}
