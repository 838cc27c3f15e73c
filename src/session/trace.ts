import { isProgram, toolLabel } from "../contract/call.ts";
import { groupBy } from "../contract/collections.ts";
import { UsageError } from "../contract/errors.ts";
import type { JournalRecord } from "../contract/journal.ts";
import type { RequestBody } from "../contract/model.ts";
import type { Trace, TracedCall, TracedRequest, TracedTask } from "../contract/reports.ts";
import { addUsage, NO_USAGE, promptTokens } from "../contract/usage.ts";
import { History } from "../loop/history.ts";
import type { RecordedCall, RecordedTask, Timeline } from "./timeline.ts";

export function traceOf(id: string, timeline: Timeline): Trace {
  const { turns, tasks } = timeline;
  const { usage, calls, repliesWithCalls } = timeline.totals;
  // A call that runs tasks mostly waits for the model, so its tasks' calls are timed in its place.
  const { sum, union } = timesOf(timeline.callsWithTasks().filter(hasRun));
  return {
    id,
    turns: turns.map(({ opening = "", at, stopReason }) => ({
      prompt: opening,
      started_at: new Date(at).toISOString(),
      stop_reason: stopReason,
    })),
    requests: tracedRequests(timeline),
    tasks: tasks.map((task, index) => tracedTask(task, index + 1, turns[task.turn - 1]?.at)),
    usage,
    cache_hit_rate: usage.cache_read_input_tokens / (promptTokens(usage) || 1),
    calls,
    calls_per_reply: repliesWithCalls === 0 ? null : calls / repliesWithCalls,
    one_by_one_ms: round(sum),
    running_ms: round(union),
    saved_ms: round(sum - union),
  };
}

/** Times count from the start of each turn, or from `origin` if it is given. */
function tracedRequests({ turns, requests, calls, ended }: Timeline, origin?: number): TracedRequest[] {
  const critical = criticalPath(ended.filter(hasRun));
  // A file that is attached to a prompt is read before its turn's first request, and is listed with that request.
  const callsOf = groupBy(calls, ({ request, turn }) =>
    [requests[request - 1], requests[request]].find((candidate) => candidate?.turn === turn),
  );
  return requests.map((request, index) => {
    const { turn, model, purpose, at, attempts } = request;
    const zero = origin ?? turns[turn - 1]?.at ?? at;
    const last = attempts.at(-1);
    return {
      number: index + 1,
      turn,
      model,
      purpose,
      start_ms: round(at - zero),
      ms: round((last?.at ?? at) - at),
      attempts: attempts.length,
      usage: attempts.reduce((sum, { usage }) => addUsage(sum, usage), NO_USAGE),
      calls: (callsOf.get(request) ?? []).map((call) => tracedCall(call, zero, critical.has(call))),
      stop_reason: last?.stopReason,
    };
  });
}

function tracedCall(recorded: RecordedCall, zero: number, critical: boolean): TracedCall {
  const { number, call, at, startedAt, endedAt, children, status, result, after } = recorded;
  const start = startedAt ?? children.reduce((first, it) => Math.min(first, it.startedAt ?? first), endedAt ?? at);
  return {
    number,
    id: call.id,
    parent: call.parent,
    name: toolLabel(call),
    summary: call.summary,
    rehearsal: call.rehearsal,
    input: call.input,
    sandboxed: call.footprint?.sandboxed,
    status,
    result,
    start_ms: round(start - zero),
    ms: round((endedAt ?? start) - start),
    wait_ms: round(start - at),
    after: after?.number,
    critical,
  };
}

function tracedTask({ task, request, timeline, ending }: RecordedTask, number: number, zero = 0): TracedTask {
  const { id, call, title } = task;
  const { firstAt = zero, lastAt = zero } = timeline;
  return {
    number,
    id,
    request,
    call,
    title,
    status: ending?.status ?? "interrupted",
    start_ms: round(firstAt - zero),
    ms: round(lastAt - firstAt),
    usage: timeline.totals.usage,
    requests: tracedRequests(timeline, zero),
  };
}

/** A program mostly waits for its calls, so they are timed in its place. */
const hasRun = ({ call, startedAt, endedAt }: RecordedCall): boolean =>
  Boolean(call.footprint && startedAt && endedAt) && !isProgram(call);

/** From each batch's last call to end, back along the calls that were waited for. */
function criticalPath(ended: readonly RecordedCall[]): Set<RecordedCall> {
  const lastOfBatch = new Map(ended.map((call) => [call.request, call]));
  const path = new Set(lastOfBatch.values());
  for (const { after } of path) if (after) path.add(after);
  return path;
}

function timesOf(ran: readonly RecordedCall[]): { sum: number; union: number } {
  let [sum, union, covered] = [0, 0, 0];
  for (const { startedAt = 0, endedAt = 0 } of ran.toSorted((a, b) => (a.startedAt ?? 0) - (b.startedAt ?? 0))) {
    sum += endedAt - startedAt;
    union += Math.max(0, endedAt - Math.max(startedAt, covered));
    covered = Math.max(covered, endedAt);
  }
  return { sum, union };
}

const round = (ms: number): number => Math.round(ms * 10) / 10;

/** The body of the request with this number, or of the last one, exactly as it was sent. `task` is a task's id. */
export function requestAsSent(
  entries: Iterable<JournalRecord>,
  number: number | "last",
  task?: string,
): RequestBody & { stream: true } {
  const history = new History();
  let count = 0;
  let body: RequestBody | undefined;
  for (const entry of entries) {
    const isOfTask = entry.type === "task_record" && entry.task === task;
    if (task !== undefined && !isOfTask) continue;
    const record = isOfTask ? entry.record : entry;
    history.replay(record);
    if (record.type !== "request" && record.type !== "side_request") continue;
    if (++count !== number && number !== "last") continue;
    body = record.type === "request" ? history.body(record.options) : record.body;
    if (count === number) break;
  }
  if (!body) throw new UsageError(`There is no request ${number}: this conversation has ${count}.`);
  return { ...body, stream: true };
}
