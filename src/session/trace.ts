import { isProgram, textOf } from "../contract/call.ts";
import { UsageError } from "../contract/errors.ts";
import type { JournalRecord } from "../contract/journal.ts";
import { isMedia } from "../contract/media.ts";
import type { RequestBody } from "../contract/model.ts";
import type { Trace, TracedCall, TracedRequest, TracedTask } from "../contract/reports.ts";
import { addUsage, NO_USAGE, promptTokens } from "../contract/usage.ts";
import { History } from "../loop/history.ts";
import { type Recorded, recordedCalls } from "./calls.ts";
import type { JournalEntry } from "./format.ts";
import { type RecordedTask, recordedTasks } from "./tasks.ts";

/** Times count from the start of each turn, or from `origin` if it is given. */
export function traceOf(id: string, entries: readonly JournalEntry[], origin?: number): Trace {
  const turns: { prompt: string; started_at: string; stop_reason?: string }[] = [];
  const turnStarts: number[] = [];
  const requests: (TracedRequest & { calls: TracedCall[] })[] = [];
  for (const entry of entries) {
    const [turn, request] = [turns.at(-1), requests.at(-1)];
    const at = entry.at - (turnStarts.at(-1) ?? entry.at);
    if (entry.type === "turn") {
      turns.push({ prompt: "", started_at: new Date(entry.at).toISOString() });
      turnStarts.push(origin ?? entry.at);
    } else if (entry.type === "turn_end" && turn) turn.stop_reason = entry.stopReason;
    else if (entry.type === "message" && turn && !turn.stop_reason) turn.prompt ||= promptIn(entry);
    else if (entry.type === "request" || entry.type === "side_request") {
      const [{ model }, purpose] =
        entry.type === "request" ? ([entry.options, "reply"] as const) : ([entry.body, "summary"] as const);
      const number = requests.length + 1;
      requests.push({
        number,
        turn: turns.length,
        model,
        purpose,
        start_ms: round(at),
        ms: 0,
        attempts: 0,
        usage: NO_USAGE,
        calls: [],
      });
    } else if (entry.type === "reply" && request) {
      const usage = addUsage(request.usage, entry.usage);
      Object.assign(request, {
        ms: round(at - request.start_ms),
        attempts: request.attempts + 1,
        stop_reason: entry.stopReason,
        usage,
      });
    }
  }

  const recorded = recordedCalls(entries);
  const numbers = new Map(recorded.map(({ call }, index) => [call.id, index + 1]));
  const tasks = recordedTasks(entries);
  const ran = recorded.filter(hasRun);
  const critical = criticalPath(ran, (after) => recorded[(numbers.get(after) ?? 0) - 1]);
  for (const [index, it] of recorded.entries()) {
    const { call, knownAt, startedAt, end } = it;
    const firstChild = it.children.reduce((first, child) => Math.min(first, child.startedAt ?? Infinity), Infinity);
    const start = startedAt ?? Math.min(firstChild, end?.at ?? knownAt);
    // A file that is attached to a prompt is read before its turn's first request, and is listed with that request.
    const request = [requests[it.request - 1], requests[it.request]].find((other) => other?.turn === it.turn);
    request?.calls.push({
      number: index + 1,
      id: call.id,
      parent: call.parent,
      name: call.toolset ? `${call.toolset}.${call.name}` : call.name,
      summary: call.summary,
      rehearsal: call.rehearsal,
      input: call.input,
      sandboxed: call.footprint?.sandboxed,
      status: end?.status ?? (startedAt ? "possibly_run" : "not_executed"),
      result: end && textOf(end.result),
      start_ms: round(start - (turnStarts[it.turn - 1] ?? start)),
      ms: round((end?.at ?? start) - start),
      wait_ms: round(start - knownAt),
      after: end?.after === undefined ? undefined : numbers.get(end.after),
      critical: critical.has(it),
    });
  }

  const { usage, calls, repliesWithCalls } = new History(undefined, entries).totals;
  // A call that runs tasks mostly waits for the model, so its tasks' calls are timed in its place.
  const ranTasks = new Set(tasks.map(({ task }) => task.call));
  const { sum, union } = timesOf([
    ...ran.filter(({ call }) => !ranTasks.has(call.id)),
    ...tasks.flatMap((task) => recordedCalls(task.entries).filter(hasRun)),
  ]);
  return {
    id,
    turns,
    requests,
    tasks: tasks.map((task, index) =>
      taskTrace(task, index + 1, turnStarts[(requests[task.request - 1]?.turn ?? 0) - 1]),
    ),
    usage,
    cache_hit_rate: usage.cache_read_input_tokens / (promptTokens(usage) || 1),
    calls,
    calls_per_reply: repliesWithCalls === 0 ? null : calls / repliesWithCalls,
    one_by_one_ms: round(sum),
    running_ms: round(union),
    saved_ms: round(sum - union),
  };
}

/** A program mostly waits for its calls, so they are timed in its place. */
const hasRun = ({ call, startedAt, end }: Recorded): boolean =>
  Boolean(call.footprint && startedAt && end) && !isProgram(call);

function taskTrace({ task, request, entries, ending }: RecordedTask, number: number, origin = 0): TracedTask {
  const { id, call, title } = task;
  const { usage, requests } = traceOf(id, entries, origin);
  const [from, to] = [entries[0]?.at ?? origin, entries.at(-1)?.at ?? origin];
  const status = ending?.status ?? "interrupted";
  return {
    number,
    id,
    request,
    call,
    title,
    status,
    start_ms: round(from - origin),
    ms: round(to - from),
    usage,
    requests,
  };
}

/** The body of the request with this number, or of the last one, exactly as it was sent. */
export function requestAsSent(
  entries: Iterable<JournalRecord>,
  number: number | "last",
): RequestBody & { stream: true } {
  const history = new History();
  let count = 0;
  let body: RequestBody | undefined;
  for (const entry of entries) {
    history.replay(entry);
    if (entry.type !== "request" && entry.type !== "side_request") continue;
    if (++count !== number && number !== "last") continue;
    body = entry.type === "request" ? history.body(entry.options) : entry.body;
    if (count === number) break;
  }
  if (!body) throw new UsageError(`There is no request ${number}: this conversation has ${count}.`);
  return { ...body, stream: true };
}

export function promptIn({ message }: Extract<JournalEntry, { type: "message" }>): string {
  const first = message.content.find((block) => !isMedia(block));
  return message.role === "user" && first?.type === "text" ? first.text : "";
}

/** From each batch's last call to end, back along the calls that were waited for. */
function criticalPath(ran: readonly Recorded[], find: (id: string) => Recorded | undefined): Set<Recorded> {
  const lastOfBatch = new Map<number, Recorded>();
  for (const it of ran) {
    if ((it.end?.n ?? 0) > (lastOfBatch.get(it.request)?.end?.n ?? 0)) lastOfBatch.set(it.request, it);
  }
  const path = new Set(lastOfBatch.values());
  for (const { end } of path) {
    const before = end?.after === undefined ? undefined : find(end.after);
    if (before) path.add(before);
  }
  return path;
}

function timesOf(ran: readonly Recorded[]): { sum: number; union: number } {
  const spans = ran
    .map(({ startedAt = 0, end }) => [startedAt, end?.at ?? startedAt] as const)
    .sort((a, b) => a[0] - b[0]);
  let [sum, union, covered] = [0, 0, 0];
  for (const [start, end] of spans) {
    sum += end - start;
    union += Math.max(0, end - Math.max(start, covered));
    covered = Math.max(covered, end);
  }
  return { sum, union };
}

const round = (ms: number): number => Math.round(ms * 10) / 10;
