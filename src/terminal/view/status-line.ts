import type { AgentStatus } from "../../contract/agent.ts";
import type { Mode } from "../../contract/gate.ts";
import { formatCost } from "../../contract/usage.ts";
import { callsPerReply, formatCount } from "../text/format.ts";
import { DOT, type Line, pack, type Span, span } from "../text/line.ts";

const MODE_LABELS: Record<Mode, Span> = {
  ask: span("ask first", "dim"),
  "accept-edits": span("accept edits", "warn"),
  "read-only": span("read-only", "accent"),
};

/** Model, mode, context used, cost, calls per reply and jobs. A narrow window gets more lines, not fewer facts. */
export function statusLines(
  { model, effort, fast, mode, approvesAll, strategy, parallel, contextWindow, totals, runningJobs }: AgentStatus,
  width: number,
): Line[] {
  const used = Math.ceil((100 * totals.contextTokens) / contextWindow);
  const cost = totals.usage.cost_usd;
  const average = callsPerReply(totals);
  const items = [
    [span(effort ? `${model} (${effort})` : model, "dim"), ...(fast ? [span(" fast", "warn")] : [])],
    [approvesAll && mode !== "read-only" ? span("approve all", "warn") : MODE_LABELS[mode]],
    ...(parallel && strategy === "auto" ? [] : [[span(parallel ? strategy : "parallel off", "dim")]]),
    [span(`${used}% context`, used >= 80 ? "warn" : "dim")],
    [span(cost === null ? "cost unknown" : formatCost(cost), "dim")],
    [span(`${average?.toFixed(1) ?? "-"} calls/reply`, "dim")],
  ];
  if (runningJobs > 0) items.push([span(`${formatCount(runningJobs, "job")} running`, "warn")]);
  return pack(items, width, DOT);
}
