import type { Trace, TracedCall, TracedRequest } from "../../contract/reports.ts";
import { toJson } from "../../contract/safe-json.ts";
import { formatCost, promptTokens } from "../../contract/usage.ts";
import { textStart } from "../text/cells.ts";
import { formatCount, formatDuration, formatStatuses, SANDBOX_MARK } from "../text/format.ts";
import { fit as fitLine, span } from "../text/line.ts";
import { visible, visibleLine } from "../text/visible.ts";

/** A timeline with one time axis for each turn, from `firstTurn` on, then the figures of the whole conversation. */
export function traceText(trace: Trace, columns: number, firstTurn = 1): string {
  const barWidth = Math.max(8, Math.min(40, Math.floor(columns / 5)));
  const labelWidth = Math.max(14, Math.min(56, Math.floor(columns * 0.36)));
  const byTurn = new Map<number, TracedRequest[]>();
  for (const request of trace.requests)
    (byTurn.get(request.turn) ?? byTurn.set(request.turn, []).get(request.turn))?.push(request);

  const lines = [`Conversation ${trace.id}`];
  for (const [turn, requests] of byTurn) {
    if (turn < firstTurn) continue;
    const spans = requests.flatMap((request) => [request, ...request.calls]);
    const length = spans.reduce((latest, { start_ms, ms }) => Math.max(latest, start_ms + ms), 1);
    const row = (label: string, { start_ms, ms }: TracedRequest | TracedCall, glyph: string, note: string): string => {
      const from = Math.min(barWidth - 1, Math.floor((start_ms / length) * barWidth));
      const to = Math.max(from + 1, Math.round(((start_ms + ms) / length) * barWidth));
      const bar = (" ".repeat(from) + glyph.repeat(to - from)).padEnd(barWidth);
      return fit(`${fit(label, labelWidth)} ${bar} ${formatDuration(ms).padStart(6)}  ${note}`, columns).trimEnd();
    };
    lines.push(
      "",
      fit(`Turn ${turn} (${formatDuration(length)}): ${trace.turns[turn - 1]?.prompt ?? ""}`, columns).trimEnd(),
    );
    for (const request of requests) {
      lines.push(
        row(
          `request ${request.number}${request.purpose === "summary" ? " (summary)" : ""}`,
          request,
          "░",
          requestNote(request),
        ),
      );
      const endsOfChildren = new Map<string | undefined, string[]>();
      for (const { parent, status } of request.calls)
        (endsOfChildren.get(parent) ?? endsOfChildren.set(parent, []).get(parent))?.push(status);
      for (const call of request.calls) {
        const ends = endsOfChildren.get(call.id);
        const label = `${call.critical ? "*" : " "} ${call.parent ? "  " : ""}${call.number} ${nameOf(call)} ${call.summary}`;
        const ran = call.status === "done" || call.status === "failed";
        lines.push(row(label, call, ran ? "█" : "·", ends ? formatStatuses(ends) : callNote(call)));
      }
    }
  }
  const { usage } = trace;
  const perReply =
    trace.calls_per_reply === null ? "" : `, ${trace.calls_per_reply.toFixed(1)} per reply that has calls`;
  lines.push(
    "",
    `${formatCount(trace.requests.length, "request")}, ${formatCount(trace.calls, "call")}${perReply}. * marks the critical path.`,
    `Calls ran for ${formatDuration(trace.running_ms)}; their own times sum to ${formatDuration(trace.one_by_one_ms)}, so overlap saved up to ${formatDuration(trace.saved_ms)}.`,
    `${formatCount(promptTokens(usage), "token")} in (${Math.round(trace.cache_hit_rate * 100)}% from the cache), ${formatCount(usage.output_tokens, "token")} out. Cost: ${formatCost(usage.cost_usd)}.`,
  );
  return lines.join("\n");
}

export function callText(call: TracedCall): string {
  const after = call.after === undefined ? "" : `, last for call ${call.after}`;
  return [
    visibleLine(`Call ${call.number}: ${nameOf(call)} (${call.id})`),
    `Status: ${call.status.replace("_", " ")}; ran ${formatDuration(call.ms)}; waited ${formatDuration(call.wait_ms)}${after}`,
    `Input: ${toJson(call.input ?? null, 2)}`,
    `Result:\n${visible(call.result ?? "(none recorded)")}`,
  ].join("\n");
}

const nameOf = ({ name, sandboxed }: TracedCall): string => name + (sandboxed ? SANDBOX_MARK : "");

function requestNote({ stop_reason = "no reply", attempts, usage }: TracedRequest): string {
  const tries = attempts > 1 ? `, ${attempts} attempts` : "";
  return `${stop_reason}${tries}, ${promptTokens(usage)} in (${usage.cache_read_input_tokens} cached), ${usage.output_tokens} out`;
}

function callNote({ status, wait_ms, after, result = "" }: TracedCall): string {
  if (status !== "done") return `${status.replace("_", " ")}${result && `: ${result.trimEnd().split("\n").at(-1)}`}`;
  if (after !== undefined) return `waited ${formatDuration(wait_ms)} for ${after}`;
  return wait_ms >= 50 ? `waited ${formatDuration(wait_ms)}` : "";
}

/** Untrusted text in exactly this many columns. */
function fit(text: string, width: number): string {
  const start = visibleLine(
    textStart(text, width * 16)
      .toWellFormed()
      .normalize("NFC"),
  );
  return fitLine([span(start)], width)
    .map((piece) => piece.text)
    .join("");
}
