import type { SessionSummary, UndoReport } from "../../contract/reports.ts";
import { keepStart } from "../../contract/shorten.ts";
import { formatCost, promptTokens, type Totals } from "../../contract/usage.ts";
import { graphemes } from "../text/cells.ts";
import { callsPerReply, formatCount } from "../text/format.ts";
import { visibleLine } from "../text/visible.ts";
import { clockTime } from "./clock.ts";

const WOULD = { restored: "would restore", removed: "would remove", left: "would leave" } as const;
/** A run of `map` may have had thousands of commands. */
const MAX_ACTIONS_NAMED = 20;

export function undoText(report: UndoReport | undefined, howToSkip?: string): string {
  if (!report) return "Nothing to undo: no saved turn here has changed a file.";
  const { id, turn, prompt = "", map, files, not_reverted } = report;
  const isDone = report.outcome === "done";
  const time = clockTime(report.changed_at).slice(0, 16);
  const unnamed = not_reverted.length - MAX_ACTIONS_NAMED;
  return [
    map === undefined
      ? `Turn ${turn} of conversation ${id}, ${time}: ${keepStart(prompt.replace(/\s+/g, " "), 60)}`
      : `Run ${id}, ${time}: map --out ${map}`,
    ...files.map(
      ({ path, status, why }) =>
        `${isDone ? status.padEnd(9) : WOULD[status].padEnd(14)}${path}${why ? `${status === "left" ? ":" : ", although"} ${why}` : ""}`,
    ),
    ...not_reverted.slice(0, MAX_ACTIONS_NAMED).map(({ name, summary }) => `cannot revert ${name} ${summary}`),
    ...(unnamed > 0 ? [`cannot revert ${formatCount(unnamed, "more action")}`] : []),
    ...(isDone && map !== undefined ? [`${map} keeps its results. To run its rows again, pass --restart to map.`] : []),
    ...(howToSkip && files.some(({ status }) => status === "left")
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
    const counts = `${formatCount(turns, "turn").padStart(9)} ${formatCount(calls, "call").padStart(11)} ${formatCost(cost_usd).padStart(8)}`;
    const about = error ?? `${counts}  ${withRoots ? `${root}  ` : ""}${[...graphemes(title)].slice(0, 60).join("")}`;
    return visibleLine(`${id}  ${clockTime(updated).slice(0, 16)}  ${about}`);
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
