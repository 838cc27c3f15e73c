import { groupBy, maxOf, sumOf } from "../../contract/collections.ts";
import { toJson } from "../../contract/json.ts";
import type { Trace, TracedCall, TracedRequest, TracedTask } from "../../contract/reports.ts";
import { formatCost, promptTokens } from "../../contract/usage.ts";
import { clockTime, formatCount, formatDuration, formatTally, SANDBOX_MARK } from "../text/format.ts";
import { fit } from "../text/layout.ts";
import { plain, span } from "../text/line.ts";
import { finalLine, textStart, visible, visibleLine } from "../text/visible.ts";

/** A timeline with one time axis for each turn, from `firstTurn` on, then the figures of the whole conversation. */
export function traceText(trace: Trace, columns: number, firstTurn = 1): string {
  const barWidth = Math.max(8, Math.min(40, Math.floor(columns / 5)));
  const labelWidth = Math.max(14, Math.min(56, Math.floor(columns * 0.36)));

  const lines = [`Conversation ${trace.id}`];
  for (const [turn, requests] of groupBy(trace.requests, (request) => request.turn)) {
    if (turn < firstTurn) continue;
    const tasks = trace.tasks.filter((task) => requests.some(({ number }) => number === task.request));
    const spans = [...tasks, ...requests.flatMap((request) => [request, ...request.calls])];
    const length = maxOf(spans, ({ start_ms, ms }) => start_ms + ms, 1);
    const row = (label: string, ms: number, bars: readonly Bar[], note: string): string => {
      const timing = `${lane(bars, length, barWidth)} ${formatDuration(ms).padStart(6)}`;
      return inColumns(`${inColumns(label, labelWidth)} ${timing}  ${note}`, columns).trimEnd();
    };
    const { prompt = "", started_at } = trace.turns[turn - 1] ?? {};
    const when = started_at ? `${clockTime(started_at)}, ` : "";
    lines.push("", inColumns(`Turn ${turn} (${when}${formatDuration(length)}): ${prompt}`, columns).trimEnd());
    for (const request of requests) {
      const sentAt = started_at ? clockTime(Date.parse(started_at) + request.start_ms).slice(-8) : "";
      const title = `request ${request.number}${request.purpose === "summary" ? " (summary)" : ""} ${sentAt}`;
      lines.push(row(title, request.ms, [request], requestNote(request)));
      const children = groupBy(request.calls, ({ parent }) => parent);
      for (const call of request.calls) {
        const ends = children.get(call.id)?.map(statusOf);
        const label = `${call.critical ? "*" : " "} ${call.parent ? "  " : ""}${call.number} ${nameOf(call)} ${call.summary}`;
        lines.push(row(label, call.ms, [call], ends ? formatTally(ends) : callNote(call)));
        for (const task of trace.tasks.filter((it) => it.request === request.number && it.call === call.id)) {
          const bars = [...task.requests, ...task.requests.flatMap(({ calls }) => calls)];
          lines.push(row(`    task ${task.number} ${task.title}`, task.ms, bars, taskNote(task)));
        }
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
  if (trace.tasks.length > 0) lines.push("`parallel-agent trace --task N` shows the requests and calls of one task.");
  return lines.join("\n");
}

type Bar = TracedRequest | TracedCall;

function glyphOf(bar: Bar): string {
  if ("calls" in bar) return "░";
  return bar.status === "done" || bar.status === "failed" ? "█" : "·";
}

/** Draws bars on an axis of `length` milliseconds. Each bar gets at least one cell, and later bars cover earlier ones. */
function lane(bars: readonly Bar[], length: number, width: number): string {
  const cells = Array<string>(width).fill(" ");
  for (const bar of bars) {
    const { start_ms, ms } = bar;
    const from = Math.min(width - 1, Math.floor((start_ms / length) * width));
    cells.fill(glyphOf(bar), from, Math.max(from + 1, Math.round(((start_ms + ms) / length) * width)));
  }
  return cells.join("");
}

function taskNote({ status, requests, usage }: TracedTask): string {
  const calls = sumOf(requests, (request) => request.calls.length);
  return `${status}, ${formatCount(requests.length, "request")}, ${formatCount(calls, "call")}, ${formatCost(usage.cost_usd)}`;
}

export function callText(call: TracedCall): string {
  const after = call.after === undefined ? "" : `, last for call ${call.after}`;
  return [
    visibleLine(`Call ${call.number}: ${nameOf(call)} (${call.id})`),
    `Status: ${statusOf(call)}; ran ${formatDuration(call.ms)}; waited ${formatDuration(call.wait_ms)}${after}`,
    `Input: ${toJson(call.input ?? null, 2)}`,
    `Result:\n${visible(call.result ?? "(none recorded)")}`,
  ].join("\n");
}

const statusOf = ({ status }: TracedCall): string => status.replace("_", " ");
const nameOf = ({ name, sandboxed, rehearsal }: TracedCall): string =>
  name + (sandboxed ? SANDBOX_MARK : "") + (rehearsal ? " (rehearsal)" : "");

function requestNote({ stop_reason = "no reply", attempts, usage }: TracedRequest): string {
  const tries = attempts > 1 ? `, ${attempts} attempts` : "";
  return `${stop_reason}${tries}, ${promptTokens(usage)} in (${usage.cache_read_input_tokens} cached), ${usage.output_tokens} out`;
}

function callNote(call: TracedCall): string {
  const { status, wait_ms, after, result } = call;
  if (status !== "done") return result ? `${statusOf(call)}: ${finalLine(result)}` : statusOf(call);
  if (after !== undefined) return `waited ${formatDuration(wait_ms)} for ${after}`;
  return wait_ms >= 50 ? `waited ${formatDuration(wait_ms)}` : "";
}

/** Untrusted text in exactly this many columns. */
function inColumns(text: string, width: number): string {
  const start = textStart(text, width * 16).toWellFormed();
  return plain(fit([span(visibleLine(start.normalize()))], width));
}
